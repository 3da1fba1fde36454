"""Captioning files and arrays with a finished run."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard, TypeVar, cast

import audiofeat
import numpy as np
from numpy.typing import ArrayLike
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.training import Placement
from torch import Tensor

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.inference.timelines import TimedCaption, joined
from aac_caption.model.caption_model import CaptionModel, ScoredCaption
from aac_caption.runs import absolute_encoder, tuned_run
from aac_caption.settings import Decoding, check_n_best
from aac_caption.training.evaluation import caption_examples, clips_at_once, scores_by_part
from aac_caption.training.examples import audio_folder_of, audio_notes, domain_token, embedded, with_files

logger = logging.getLogger(__name__)
Audio: TypeAlias = str | Path | ArrayLike | Tensor
T = TypeVar("T")
_FAR_LONGER = 2.0
_CLOTHO_SECONDS = 30


class Captioner:
    """`Captioner("runs/clotho", tuning="animals")("dog.wav")` is that file's caption.

    Args:
        run: The folder of a finished run, trained or adapted.
        tuning: The name of a tuning in `run`/tunings, or an adapted run's folder.
        token: For a run with control tokens: the corpus or domain whose style to use.
        encoder: Where the run's encoder is now, or its folder of precomputed embeddings, if that has moved.
        decoding: Changes to the run's `Decoding`, such as {"beams": 2}.
        hardware: Only the accelerator applies. Captioning is always in fp32.
    """

    def __init__(
        self,
        run: str | Path,
        *,
        tuning: str | Path | None = None,
        token: str | None = None,
        encoder: str | Path | None = None,
        decoding: dict[str, Any] | None = None,
        hardware: Hardware | None = None,
    ) -> None:
        self._placement = Placement.of(hardware or Hardware())
        self._run = tuned_run(run, tuning)
        model = CaptionModel.load(self._run)
        search = build_settings(Decoding, asdict(model.decoding), decoding or {})
        moved: dict[str, Any] = (
            {"folder" if model.encoder.folder else "name": absolute_encoder(encoder)} if encoder else {}
        )
        self._model = replace(model, encoder=replace(model.encoder, **moved), decoding=search)
        self._model.start_id(token)
        self._token = token
        self._encoder: audiofeat.Encoder | None = None

    @property
    def reads_embeddings(self) -> bool:
        """Whether the run was trained on precomputed embeddings, and so reads `.npy` files and not audio."""
        return self._model.encoder.folder is not None

    def _encoder_for(self, audio: Audio) -> audiofeat.Encoder:
        if self._encoder:
            return self._encoder
        settings = self._model.encoder
        if settings.folder and not Path(settings.folder).is_dir() and _is_path(audio) and Path(audio).suffix == ".npy":
            settings = replace(settings, folder=str(Path(audio).parent))  # Files named outright need no folder.
        try:
            encoder = audiofeat.load_encoder(settings, device=self._placement.device)
        except audiofeat.AudioError as error:
            raise InputError(f"{str(error).rstrip('.')}. If it has moved, give its place with `encoder`.") from error
        self._model.check_encoder(encoder.width, encoder.identity)
        self._encoder = encoder
        return encoder

    def __call__(self, path: Audio, *, sample_rate: int | None = None) -> str:
        """The caption of one file, or of an array or tensor of samples at `sample_rate`.

        Samples are (samples,), (samples, channels) or (channels, samples). A run on precomputed embeddings takes
        (positions, width) in their place, and no rate.
        """
        return self.caption([path], sample_rate=sample_rate)[0]

    def caption(self, paths: Sequence[Audio], *, sample_rate: int | None = None) -> list[str]:
        """A caption for each file or array. The first that cannot be read raises its `AudioError`."""
        return [_or_raise(result) for result in self.stream(paths, sample_rate=sample_rate)]

    def stream(self, paths: Sequence[Audio], *, sample_rate: int | None = None) -> Iterator[str | audiofeat.AudioError]:
        """For each file or array in turn, its caption or why it cannot be read."""
        for result in self._stream_ranked(paths, 1, sample_rate):
            yield result if isinstance(result, audiofeat.AudioError) else result[0].caption

    def n_best(self, audio: Audio, count: int = 4, *, sample_rate: int | None = None) -> list[ScoredCaption]:
        """Up to `count` different captions, best first. A count above the run's beams widens the search to it."""
        return _or_raise(next(self._stream_ranked([audio], count, sample_rate)))

    def timeline(
        self, audio: Audio, window_seconds: float, *, sample_rate: int | None = None
    ) -> Iterator[TimedCaption]:
        """A caption for each window of a recording, with repeats joined. A file of any length takes constant memory.

        Windows touch, and a remainder of less than half a window is part of the last one.
        """
        windows = self._encoder_for(audio).embed_windows(audio, window_seconds, sample_rate)
        if _is_path(audio):
            _noted_seconds(audio, None)

        def captioned() -> Iterator[TimedCaption]:
            while batch := list(islice(windows, clips_at_once(self._model.decoding, self._placement.device))):
                ranked = self._ranked(self._model, [embeddings for *_, embeddings in batch])
                yield from (
                    TimedCaption(start, end, best.caption)
                    for (start, end, _), (best, *_) in zip(batch, ranked, strict=True)
                )

        return joined(captioned())

    def _stream_ranked(
        self, clips: Sequence[Audio], count: int, sample_rate: int | None = None
    ) -> Iterator[list[ScoredCaption] | audiofeat.AudioError]:
        if _is_path(clips) or (isinstance(clips, np.ndarray | Tensor) and clips.ndim < 2):
            raise InputError("give a list of files or arrays, or call the captioner itself with one.")
        check_n_best(count)
        search = replace(self._model.decoding, beams=max(count, self._model.decoding.beams))
        model, size = replace(self._model, decoding=search), clips_at_once(search, self._placement.device)
        remaining = iter(clips)
        while results := [self._embed(audio, sample_rate) for audio in islice(remaining, size)]:
            ranked = iter(self._ranked(model, [result for result in results if isinstance(result, Tensor)]))
            yield from (next(ranked)[:count] if isinstance(result, Tensor) else result for result in results)

    def _ranked(self, model: CaptionModel, embeddings: list[Tensor]) -> list[list[ScoredCaption]]:
        with self._placement.evaluating(model.network):
            return model.ranked_captions(embeddings, [self._token] * len(embeddings)) if embeddings else []

    def _embed(self, audio: Audio, sample_rate: int | None) -> Tensor | audiofeat.AudioError:
        encoder = self._encoder_for(audio)
        try:
            if _is_path(audio):
                embeddings = encoder.embed_source(encoder.sources([audio])[0])
            else:
                embeddings = encoder.embed_array(cast(ArrayLike, audio), sample_rate)
            if not self.reads_embeddings:
                self._note_if_long(audio, _noted_seconds(audio, sample_rate))
        except audiofeat.AudioError as error:
            return error
        return embeddings

    def _note_if_long(self, audio: Audio, seconds: float) -> None:
        model = self._model
        # Release 0.1 kept no length, but a sequence has a position a second, up to its limit.
        is_sequence = model.encoder.output == "sequence" and model.positions != model.encoder.positions
        trained = model.seconds or (model.positions if is_sequence else _CLOTHO_SECONDS)
        if seconds > _FAR_LONGER * trained:
            logger.warning(
                "%s lasts %.0f s, and this run learnt from clips of about %.3g s, so one caption will miss much of it. "
                "`window_seconds` %.3g gives captions with their times.",
                *(audio if _is_path(audio) else "The array", seconds, trained, trained),
            )

    def evaluate(
        self,
        data: str | Path,
        *,
        split: str = "test",
        audio: str | None = None,
        domain: str | None = None,
        metrics: str = "fast",
        shuffle: bool = False,
        progress: bool = False,
    ) -> tuple[dict[str, str], dict[str, Any]]:
        """The caption of each clip of a corpus's split by name, and scores like the `test` of a run's metrics.

        `shuffle` gives every clip another clip's embeddings, which shows how much of a score is owed to listening.
        """
        model, chosen = self._model, load_domain(domain) if domain else None
        audio = audio or audio_folder_of(self._run, data)
        corpus = read_corpus(data, audio=False if self.reads_embeddings else audio or True).split(split)
        clips, notes = with_files(corpus, model.encoder)
        if chosen:
            chosen.inside(clips)
        marked = chosen if chosen and chosen.name.lower() in model.tokens else None
        own = corpus.name.lower() if corpus.name.lower() in model.tokens else None
        examples = embedded(
            clips,
            model.encoder,
            lambda clip: self._token or domain_token(marked, clip) or own,
            progress=progress,
            device=self._placement.device,
        )
        model.check_encoder(examples[0].store.width, examples[0].store.identity)
        if shuffle:
            order = np.random.default_rng(0).permutation(len(examples))
            # Each clip takes the next one's in a random ring, so none keeps its own.
            others = dict(zip(order, np.roll(order, 1), strict=True))
            examples = [replace(each, row=int(others[each.row])) for each in examples]
            notes = [*notes, "Shuffled: each clip was captioned from another's embeddings, as a control."]
        with self._placement.evaluating(model.network):
            captions = caption_examples(model, examples)
        scores = scores_by_part(captions, clips.clips, chosen, metrics)
        return {clip.name: text for clip, text in zip(clips, captions, strict=True)}, scores | {
            "notes": notes + audio_notes(examples)
        }


def _is_path(audio: object) -> TypeGuard[str | Path]:
    return isinstance(audio, str | os.PathLike)


def _noted_seconds(audio: Audio, sample_rate: int | None) -> float:
    """The length of a file or an array. What had to be repaired to read a file is logged."""
    if not _is_path(audio):
        return max(np.shape(cast(Any, audio))) / (sample_rate or 1)
    info = audiofeat.probe(audio)
    for note in info.notes:
        logger.warning("%s: %s", audio, note)
    return info.seconds


def _or_raise(result: T | audiofeat.AudioError) -> T:
    if isinstance(result, audiofeat.AudioError):
        raise result
    return result
