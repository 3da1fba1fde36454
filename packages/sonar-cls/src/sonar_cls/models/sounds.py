"""What a model is given to hear, a file or samples in memory, and its embeddings with their times."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from torch import Tensor

Audio = str | os.PathLike[str] | np.ndarray | Tensor


@dataclass(frozen=True)
class TimedEmbeddings:
    """What a model's readout is given for each window. `pandas.DataFrame` makes a row of each.

    Attributes:
        starts: (windows,) in seconds.
        ends: (windows,) in seconds.
        vectors: float32 (windows, features).
    """

    starts: np.ndarray
    ends: np.ndarray
    vectors: np.ndarray

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start, end, vector in zip(self.starts.tolist(), self.ends.tolist(), self.vectors, strict=True):
            yield {"start": start, "end": end, "vector": vector}


@dataclass(frozen=True)
class Sound:
    """`source` is what audiofeat streams in that `shape`. The other fields are of the audio as it was given."""

    source: audiofeat.Clip | np.ndarray
    shape: audiofeat.FeatureSettings
    seconds: float
    sample_rate: int
    path: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, audio: Audio, sample_rate: int | None, shape: audiofeat.FeatureSettings) -> "Sound":
        if isinstance(audio, str | os.PathLike):
            if sample_rate is not None:
                raise InputError("`sample_rate` is for an array of samples. A file states its own.")
            info, path = audiofeat.probe(audio), os.fspath(audio)
            return cls(audiofeat.Clip(path), shape, info.seconds, info.sample_rate, path, info.notes)
        samples = audiofeat.mono_samples(audio, sample_rate, shape.sample_rate, shape.channel)
        assert sample_rate is not None
        return cls(samples, shape, len(samples) / shape.sample_rate, sample_rate)

    def spans(self, windows: int) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the ends of its first windows."""
        starts = np.arange(windows) * self.shape.hop_samples / self.shape.sample_rate
        return starts, np.minimum(starts + self.shape.segment_seconds, self.seconds)

    def timed(self, vectors: np.ndarray) -> TimedEmbeddings:
        return TimedEmbeddings(*self.spans(len(vectors)), vectors)


def gathered(batches: Iterable[Tensor]) -> np.ndarray:
    """Batches (rows, width) as one float32 array."""
    # One growing block: small arrays kept between large ones fragment the heap, which then grows with the file.
    block, width = bytearray(), 0
    for batch in batches:
        block += batch.float().cpu().numpy().tobytes()
        width = batch.shape[1]
    return np.frombuffer(block, np.float32).reshape(-1, width)
