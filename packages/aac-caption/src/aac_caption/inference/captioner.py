"""Captioning files and arrays with a finished run or a pretrained captioner."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias, TypeGuard, TypeVar, cast

import audiofeat
import numpy as np
from numpy.typing import ArrayLike
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.training import Placement, without_tf32
from torch import Tensor

from aac_caption.inference.evaluation import Evaluation, evaluated
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.captions import Caption, ScoredCaption
from aac_caption.model.examples import clips_at_once
from aac_caption.model.whisper import introduce
from aac_caption.results.timelines import TimedCaption, joined
from aac_caption.runs import PRETRAINED, Pretrained, absolute_encoder, opened
from aac_caption.settings import WINDOW_SECONDS, Decoding, check_n_best

logger = logging.getLogger(__name__)
Audio: TypeAlias = str | Path | ArrayLike | Tensor
T = TypeVar("T")
_FAR_LONGER = 2.0
_NO_SIGNAL = ScoredCaption(Caption("no signal"), 0.0)
# Less live audio than this is a stub, or a click in a dead recording.
_LEAST_SECONDS = 0.15


class Captioner:
    """`Captioner("runs/clotho", tuning="animals")("dog.wav")` is that file's caption.

    A caption is a string whose `unfamiliar` is true if the sound is unlike the run's training audio.

    Args:
        run: The folder of a finished run, or a Whisper captioner's hub name or folder. By default
            MU-NLPC/whisper-tiny-audio-captioning, whose licence forbids commercial use.
        tuning: The name of a tuning in `run`/tunings, or an adapted run's folder.
        token: For a run with control tokens: the corpus or domain whose style to use.
        encoder: Where the run's encoder is now, or its folder of precomputed embeddings, if that has moved.
        decoding: Changes to the run's `Decoding`, such as {"beams": 2}.
        hardware: Only the accelerator and the precision apply.
    """

    def __init__(
        self,
        run: str | Path = PRETRAINED,
        *,
        tuning: str | Path | None = None,
        token: str | None = None,
        encoder: str | Path | None = None,
        decoding: dict[str, Any] | None = None,
        hardware: Hardware | None = None,
    ) -> None:
        self._placement = Placement.of(hardware or Hardware())
        self._run = opened(run, tuning)
        model = CaptionModel.load(self._run)
        if isinstance(source := model.base or self._run, Pretrained):
            introduce(source.name)
        if isinstance(self._run, Pretrained) and self._run.name.startswith("openai/"):
            logger.warning("%s transcribes speech. It will not describe sounds until it is adapted.", self._run.name)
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

    @property
    def marks_unfamiliar(self) -> bool:
        """False for a pretrained captioner, and for a run that kept no summary of its training audio."""
        return self._model.familiarity is not None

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
        if settings.source_rate and settings.source_rate < getattr(encoder, "sample_rate", 0):
            logger.info("This run listens up to %g Hz, as far as its training audio went.", settings.source_rate / 2)
        self._encoder = encoder
        return encoder

    def __call__(self, path: Audio, *, sample_rate: int | None = None) -> Caption:
        """The caption of one file, or of an array or tensor of samples at `sample_rate`.

        Samples are (samples,), (samples, channels) or (channels, samples). A run on precomputed embeddings takes
        (positions, width) in their place, and no rate. Audio over twice as long as the training clips is captioned by
        windows, whose different captions are joined by semicolons. Where there is no signal, the caption says so.
        """
        return self.caption([path], sample_rate=sample_rate)[0]

    def caption(self, paths: Sequence[Audio], *, sample_rate: int | None = None) -> list[Caption]:
        """A caption for each file or array. The first that cannot be read raises its `AudioError`."""
        return [_or_raise(result) for result in self.stream(paths, sample_rate=sample_rate)]

    def stream(
        self, paths: Sequence[Audio], *, sample_rate: int | None = None
    ) -> Iterator[Caption | audiofeat.AudioError]:
        """For each file or array in turn, its caption or why it cannot be read."""
        for result in self._stream_ranked(paths, 1, sample_rate):
            yield result if isinstance(result, audiofeat.AudioError) else result[0].caption

    def n_best(self, audio: Audio, count: int = 4, *, sample_rate: int | None = None) -> list[ScoredCaption]:
        """Up to `count` different captions, best first. A count above the run's beams widens the search to it."""
        return _or_raise(next(self._stream_ranked([audio], count, sample_rate)))

    def timeline(
        self, audio: Audio, window_seconds: float | None = None, *, sample_rate: int | None = None
    ) -> Iterator[TimedCaption]:
        """A caption for each window of a recording, with repeats joined. A file of any length takes constant memory.

        Windows are by default as long as the training clips. They touch, and a remainder of less than half a window
        is part of the last one.
        """
        seconds = self._clip_seconds if window_seconds is None else window_seconds
        windows = self._ranked_windows(self._model, audio, seconds, sample_rate)
        return joined(TimedCaption(start, end, ranked[0].caption) for start, end, ranked in windows)

    def _ranked_windows(
        self, model: CaptionModel, audio: Audio, seconds: float, sample_rate: int | None
    ) -> Iterator[tuple[float, float, list[ScoredCaption]]]:
        """Audio that cannot be read raises at once, and not at the first window."""
        windows = self._encoder_for(audio).embed_windows(audio, seconds, sample_rate)
        dead = self._dead_spans(audio, sample_rate)

        def next_batch() -> list[tuple[float, float, Tensor]]:
            with without_tf32():
                return list(islice(windows, clips_at_once(model, self._placement.device)))

        return (
            (start, end, ranked if _has_signal(dead, start, end, seconds) else [_NO_SIGNAL])
            for batch in iter(next_batch, [])
            for (start, end, _), ranked in zip(batch, self._ranked(model, [each[2] for each in batch]), strict=True)
        )

    @property
    def _clip_seconds(self) -> float:
        return float(np.clip(self._model.seconds or 0, *WINDOW_SECONDS))

    def _is_long(self, audio: Audio, sample_rate: int | None = None, whole: bool = False) -> bool:
        """Whether it needs windows. False for what cannot be read, which is for the encoder to describe."""
        longest = min(self._model.network.most_seconds, math.inf if whole else _FAR_LONGER * self._clip_seconds)
        with suppress(audiofeat.AudioError):
            return not self.reads_embeddings and _seconds(audio, sample_rate) > longest
        return False

    def _stream_ranked(
        self, clips: Sequence[Audio], count: int, sample_rate: int | None = None, whole: bool = False
    ) -> Iterator[list[ScoredCaption] | audiofeat.AudioError]:
        if _is_path(clips) or (isinstance(clips, np.ndarray | Tensor) and clips.ndim < 2):
            raise InputError("give a list of files or arrays, or call the captioner itself with one.")
        check_n_best(count)
        search = replace(self._model.decoding, beams=max(count, self._model.decoding.beams))
        model = replace(self._model, decoding=search)
        remaining, size = iter(clips), clips_at_once(model, self._placement.device)
        while results := [self._heard(model, audio, sample_rate, whole) for audio in islice(remaining, size)]:
            ranked = iter(self._ranked(model, [result for result in results if isinstance(result, Tensor)]))
            for result in (next(ranked) if isinstance(each, Tensor) else each for each in results):
                yield result if isinstance(result, audiofeat.AudioError) else result[:count]

    def _ranked(self, model: CaptionModel, embeddings: list[Tensor]) -> list[list[ScoredCaption]]:
        with self._placement.evaluating(model.network):
            return model.judged_captions(embeddings, [self._token] * len(embeddings)) if embeddings else []

    def _heard(
        self, model: CaptionModel, audio: Audio, sample_rate: int | None, whole: bool
    ) -> Tensor | list[ScoredCaption] | audiofeat.AudioError:
        """The embeddings to caption, or else the result itself."""
        encoder = self._encoder_for(audio)
        try:
            if self._is_long(audio, sample_rate, whole):
                windows = self._ranked_windows(model, audio, self._clip_seconds, sample_rate)
                return _of_all_windows([ranked for *_, ranked in windows if ranked != [_NO_SIGNAL]]) or [_NO_SIGNAL]
            with without_tf32():
                if _is_path(audio):
                    embeddings = encoder.embed_source(encoder.sources([audio])[0])
                else:
                    embeddings = encoder.embed_array(cast(ArrayLike, audio), sample_rate)
            if self.reads_embeddings:
                return embeddings
            dead, seconds = self._dead_spans(audio, sample_rate), _seconds(audio, sample_rate)
        except audiofeat.AudioError as error:
            return error
        return embeddings if _has_signal(dead, 0, seconds, self._clip_seconds) else [_NO_SIGNAL]

    def _dead_spans(self, audio: Audio, sample_rate: int | None) -> np.ndarray:
        """(n, 2), in seconds. What had to be repaired to read a file is logged."""
        channel = self._model.encoder.channel
        if not _is_path(audio):
            return audiofeat.DeadTime.of(cast(ArrayLike, audio), cast(int, sample_rate), channel).spans
        for note in audiofeat.probe(audio).notes:
            logger.warning("%s: %s", audio, note)
        clip, dead = audiofeat.Clip(os.fspath(audio)), audiofeat.DeadTime()
        deque(audiofeat.stream_windows(clip, audiofeat.FeatureSettings(channel=channel), 1, dead), maxlen=0)
        return dead.spans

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

        Clips that the run trained on are left out, unless its own training split is asked for.
        `shuffle` gives every clip another clip's embeddings, which shows how much of a score is owed to listening.
        """
        asked = Evaluation(data, split, audio, domain, metrics, shuffle)
        return evaluated(self._run, self._model, self._token, asked, self._placement, progress)


def _is_path(audio: object) -> TypeGuard[str | Path]:
    return isinstance(audio, str | os.PathLike)


def _seconds(audio: Audio, sample_rate: int | None) -> float:
    if _is_path(audio):
        return audiofeat.probe(audio).seconds
    return max(np.shape(cast(Any, audio)), default=0) / (sample_rate or math.inf)


def _has_signal(dead: np.ndarray, start: float, end: float, usual_seconds: float) -> bool:
    return bool(end - start - np.diff(dead.clip(start, end)).sum() >= min(_LEAST_SECONDS, usual_seconds / 2))


def _of_all_windows(windows: list[list[ScoredCaption]]) -> list[ScoredCaption]:
    """The different best captions joined, then the second best, and so on, each with its mean score.

    They are unfamiliar if most of the windows are.
    """
    scores: dict[str, float] = {}
    for rank in zip(*windows, strict=False):
        scores.setdefault("; ".join(dict.fromkeys(each.caption for each in rank)), fmean(each.score for each in rank))
    is_unfamiliar = 2 * sum(ranked[0].caption.unfamiliar for ranked in windows) > len(windows)
    return [ScoredCaption(Caption(text, is_unfamiliar), score) for text, score in scores.items()]


def _or_raise(result: T | audiofeat.AudioError) -> T:
    if isinstance(result, audiofeat.AudioError):
        raise result
    return result
