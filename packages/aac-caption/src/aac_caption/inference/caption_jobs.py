"""Captioning many files: going on past bad ones and after an interruption, and the form that the results take."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from audiofeat import AudioError, probe
from petl_methods.experiment.files import Journal
from tqdm import tqdm

from aac_caption.corpora.manifest import Manifest
from aac_caption.corpora.names import ClipNames
from aac_caption.inference.captioner import Captioner
from aac_caption.model.captions import Caption
from aac_caption.results.listening import BEST, WORST, ShownClip, write_page
from aac_caption.results.scores import DCASE_COLUMNS, printable
from aac_caption.results.timelines import MARK, TimedCaption, clock, marked, write_caption_table, write_timelines

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaptionJob:
    """A file's result is its caption, its `n_best` captions with their scores, or its timeline.

    Attributes:
        timed: The names of the files that get a timeline, of windows of `window_seconds`.
        window_seconds: None is as long as the training clips, and 0 a whole file.
    """

    captioner: Captioner
    files: Mapping[str, Path]
    timed: Collection[str]
    window_seconds: float | None
    n_best: int | None

    def results(self, names: Sequence[str], progress: bool = False) -> Iterator[tuple[str, Any]]:
        """The name and result of each file that can be read. The others are logged."""
        runs = groupby(names, self.timed.__contains__)
        results = (
            each for is_timed, alike in runs for each in self._of([self.files[name] for name in alike], is_timed)
        )
        shown = tqdm(results, "Captioning", len(names), disable=None if progress else True)
        for name, result in zip(names, shown, strict=True):
            if isinstance(result, AudioError):
                logger.warning("%s", result)
            else:
                yield name, result

    def _of(self, paths: list[Path], is_timed: bool) -> Iterator[Any]:
        if not is_timed:
            for each in self.captioner._stream_ranked(paths, self.n_best or 1, whole=self.window_seconds == 0):
                yield each if isinstance(each, AudioError) or self.n_best else each[0].caption
            return
        for path in paths:
            try:
                yield list(self.captioner.timeline(path, self.window_seconds))
            except AudioError as error:
                yield error

    def _spans(self, name: str, result: Any) -> list[TimedCaption]:
        return [TimedCaption(0.0, probe(self.files[name]).seconds, result)] if isinstance(result, str) else result

    def lines(self, name: str, result: Any) -> list[str]:
        if isinstance(result, str):
            return [f"{printable(name)}: {marked(result)}"]
        if self.n_best:
            return [f"{printable(name)}: {marked(caption)} ({score:.3f})" for caption, score in result]
        return [f"{printable(name)} {clock(start)} to {clock(end)}: {marked(text)}" for start, end, text in result]

    def write(self, out: Path, results: Mapping[str, Any]) -> None:
        marks = self.captioner.marks_unfamiliar
        if self.timed:
            write_timelines(out, {name: self._spans(name, result) for name, result in results.items()}, marks)
        elif self.n_best:
            rows = [
                (name, caption, rank, round(score, 4))
                for name, ranked in results.items()
                for rank, (caption, score) in enumerate(ranked, 1)
            ]
            write_caption_table(out, (*DCASE_COLUMNS, "rank", "score"), rows, marks)
        else:
            write_caption_table(out, DCASE_COLUMNS, results.items(), marks)

    def to_file(self, out: Path, journal: Journal) -> dict[str, Any]:
        """Captions what `journal` lacks, writes `out`, and returns all the results."""
        files = self.files
        done = {name: _converted(journal.result(file), _unmarked) for name, file in files.items()}

        def in_order() -> dict[str, Any]:
            return {name: result for name, result in done.items() if result is not None}

        with journal.running(lambda: self.write(out, in_order())):
            for name, result in self.results([name for name in files if done[name] is None], True):
                done[name] = result
                journal.add(files[name], _converted(result, marked))
        return in_order()

    def write_page(
        self,
        page: Path,
        results: Mapping[str, Any],
        references: Manifest | None,
        before: Captioner | None,
    ) -> None:
        """A card for each file or, with times, each caption. `before` is the run that this one adapts, if any."""
        files, clips = self.files, references.clips if references else ()
        names, shown = ClipNames(clips), []
        for name, result in results.items():
            path = files[name]
            if name in self.timed:
                shown += [
                    ShownClip(f"{name}, {clock(start)} to {clock(end)}", path, text, start=start, end=end)
                    for start, end, text in self._spans(name, result)
                ]
                continue
            clip = None if (index := names.index(path.as_posix().removesuffix(".npy"))) is None else clips[index]
            audio = (clip.audio if clip else None) if self.captioner.reads_embeddings else path
            shown.append(ShownClip(name, audio, result[0][0] if self.n_best else result, clip.captions if clip else ()))
        if before and not self.timed:
            before._encoder = self.captioner._encoder  # Adapting never changes it.
            # Clips with references are all ranked. Of the others, only the first are shown.
            wanted = [index for index, clip in enumerate(shown) if clip.references or index < WORST + BEST]
            earlier = replace(self, captioner=before, n_best=None).results([shown[index].name for index in wanted])
            for index, (_, text) in zip(wanted, earlier, strict=True):
                shown[index] = replace(shown[index], before=text)
        lacking = sum(not clip.references for clip in shown) if references else 0
        notes = [f"{lacking:,} of {len(shown):,} files match no one clip of the references."] * bool(lacking)
        write_page(page, "Captions", shown, notes, self.captioner._model.encoder.channel)


def is_unfamiliar(result: Any) -> bool:
    """Whether any caption of a file's result is."""
    return any(map(is_unfamiliar, result)) if isinstance(result, list | tuple) else getattr(result, "unfamiliar", False)


def _converted(result: Any, change: Callable[[str], str]) -> Any:
    """With each caption changed. A journal is text, and holds them `marked`."""
    if isinstance(result, list | tuple):
        return [_converted(each, change) for each in result]
    return change(result) if isinstance(result, str) else result


def _unmarked(text: str) -> Caption:
    return Caption(text.removesuffix(MARK), text.endswith(MARK))
