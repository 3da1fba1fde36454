"""What a model is given to hear: a file, a stretch of one, or samples in memory."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import audiofeat
import numpy as np
from petl_methods import InputError

if TYPE_CHECKING:
    from torch import Tensor

Audio: TypeAlias = "str | os.PathLike[str] | np.ndarray | Tensor"


@dataclass
class Sound:
    """`source` is what audiofeat streams in that `shape`.

    `info` and `dead` are of the audio as it was given. A file's are final only once it has been read.
    """

    source: audiofeat.Clip | np.ndarray
    shape: audiofeat.FeatureSettings
    info: audiofeat.AudioInfo
    dead: audiofeat.DeadTime

    @classmethod
    def of(cls, audio: "Audio | audiofeat.Clip", shape: audiofeat.FeatureSettings, rate: int | None = None) -> "Sound":
        if isinstance(audio, str | os.PathLike | audiofeat.Clip):
            if rate is not None:
                raise InputError("`sample_rate` is for an array of samples. A file states its own.")
            clip = audio if isinstance(audio, audiofeat.Clip) else audiofeat.Clip(os.fspath(audio))
            return cls(clip, shape, audiofeat.probe(clip.path, timed=True), audiofeat.DeadTime())
        samples = audiofeat.mono_samples(audio, rate, shape.sample_rate, shape.channel, shape.source_rate)
        assert rate is not None
        seconds = len(samples) / shape.sample_rate
        info = audiofeat.AudioInfo(rate, 1, round(seconds * rate), seconds)
        return cls(samples, shape, info, audiofeat.DeadTime.of(audio, rate, shape.channel))

    @property
    def path(self) -> str | None:
        return self.source.path if isinstance(self.source, audiofeat.Clip) else None

    @property
    def start(self) -> float:
        """Where it begins in its file, in seconds."""
        return self.source.start if isinstance(self.source, audiofeat.Clip) else 0.0

    def samples(self) -> Iterator[np.ndarray]:
        """All of them, in consecutive pieces."""
        if not isinstance(clip := self.source, audiofeat.Clip):
            yield clip
            return
        shape = self.shape
        yield from audiofeat.stream_samples(clip, shape.sample_rate, shape.channel, shape.source_rate, self.dead)
        self.info = audiofeat.probe(clip.path, timed=True)

    def windows(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Up to `count` windows at a time: their starts in seconds, and the samples that they span."""
        shape = self.shape
        for start, samples in audiofeat.stream_windows(self.source, shape, count, self.dead if self.path else None):
            offsets = np.arange(0, len(samples) - shape.segment_samples + 1, shape.hop_samples)
            yield start + offsets / shape.sample_rate, samples
        if self.path:  # A file can turn out shorter than its header says, and reading it adds notes.
            self.info = audiofeat.probe(self.path, timed=True)

    def read_through(self) -> "Sound":
        """For its dead time alone."""
        deque(self.windows(16), maxlen=0)
        return self
