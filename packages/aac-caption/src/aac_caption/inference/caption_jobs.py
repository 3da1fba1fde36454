"""Captioning many files: going on past bad ones and after an interruption, and the form that the results take."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from audiofeat import AudioError
from petl_methods.experiment.files import Journal, write_table
from tqdm import tqdm

from aac_caption.corpora.manifest import Manifest
from aac_caption.corpora.names import ClipNames
from aac_caption.inference.captioner import Captioner
from aac_caption.inference.timelines import TimedCaption, clock, write_timelines
from aac_caption.training.evaluation import DCASE_COLUMNS, write_captions
from aac_caption.training.listening import BEST, WORST, ShownClip, write_page
from aac_caption.training.terminal import printable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaptionJob:
    """A file's result is its caption, its `n_best` captions with their scores, or its timeline. JSON can hold each."""

    captioner: Captioner
    window_seconds: float | None = None
    n_best: int | None = None

    def results(self, files: Mapping[str, Path], progress: bool = False) -> Iterator[tuple[str, Any]]:
        """The name and result of each file that can be read. The others are logged."""
        paths = list(files.values())
        results: Iterator[Any]
        if self.window_seconds:
            results = (self._timeline(path, self.window_seconds) for path in paths)
        else:
            results = self.captioner._stream_ranked(paths, self.n_best) if self.n_best else self.captioner.stream(paths)
        for name, result in zip(
            files, tqdm(results, "Captioning", len(files), disable=None if progress else True), strict=True
        ):
            if isinstance(result, AudioError):
                logger.warning("%s", result)
            else:
                yield name, result

    def _timeline(self, path: Path, seconds: float) -> list[TimedCaption] | AudioError:
        try:
            return list(self.captioner.timeline(path, seconds))
        except AudioError as error:
            return error

    def lines(self, name: str, result: Any) -> list[str]:
        if self.window_seconds:
            return [f"{printable(name)} {clock(start)} to {clock(end)}: {caption}" for start, end, caption in result]
        if self.n_best:
            return [f"{printable(name)}: {caption} ({score:.3f})" for caption, score in result]
        return [f"{printable(name)}: {result}"]

    def write(self, out: Path, results: Mapping[str, Any]) -> None:
        if self.window_seconds:
            write_timelines(out, results)
        elif self.n_best:
            rows = [
                (name, caption, rank, round(score, 4))
                for name, ranked in results.items()
                for rank, (caption, score) in enumerate(ranked, 1)
            ]
            write_table(out, (*DCASE_COLUMNS, "rank", "score"), rows)
        else:
            write_captions(out, results, results.values())

    def to_file(self, files: Mapping[str, Path], out: Path, journal: Journal) -> dict[str, Any]:
        """Captions what `journal` lacks, writes `out`, and returns all the results."""
        done = {name: result for name, file in files.items() if (result := journal.result(file)) is not None}

        def in_order() -> dict[str, Any]:
            return {name: done[name] for name in files if name in done}

        with journal.running(lambda: self.write(out, in_order())):
            for name, result in self.results({name: file for name, file in files.items() if name not in done}, True):
                done[name] = result
                journal.add(files[name], result)
        return in_order()

    def write_page(
        self,
        page: Path,
        files: Mapping[str, Path],
        results: Mapping[str, Any],
        references: Manifest | None,
        before: Captioner | None,
    ) -> None:
        """A card for each file or, with times, each caption. `before` is the run that this one adapts, if any."""
        clips = references.clips if references else ()
        names, shown = ClipNames(clips), []
        for name, result in results.items():
            path = files[name]
            if self.window_seconds:
                shown += [
                    ShownClip(f"{name}, {clock(start)} to {clock(end)}", path, text, start=start, end=end)
                    for start, end, text in result
                ]
                continue
            clip = None if (index := names.index(path.as_posix().removesuffix(".npy"))) is None else clips[index]
            audio = (clip.audio if clip else None) if self.captioner.reads_embeddings else path
            shown.append(ShownClip(name, audio, result[0][0] if self.n_best else result, clip.captions if clip else ()))
        if before and not self.window_seconds:
            before._encoder = self.captioner._encoder  # Adapting never changes it.
            # Clips with references are all ranked. Of the others, only the first are shown.
            wanted = [index for index, clip in enumerate(shown) if clip.references or index < WORST + BEST]
            for index, text in zip(wanted, before.caption([files[shown[index].name] for index in wanted]), strict=True):
                shown[index] = replace(shown[index], before=text)
        lacking = sum(not clip.references for clip in shown) if references else 0
        notes = [f"{lacking:,} of {len(shown):,} files match no one clip of the references."] * bool(lacking)
        write_page(page, "Captions", shown, notes, self.captioner._model.encoder.channel)
