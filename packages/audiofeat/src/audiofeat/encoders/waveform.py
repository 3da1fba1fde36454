"""Random access to a clip's samples in bounded memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from audiofeat.audio.reading import Samples, stream_samples
from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, Clip, check_sample_rate

# Nine minutes at 32 kHz. A longer clip is held in a temporary file.
_MEMORY_BYTES = 2**26
_CANCELLED = 0.01


class Waveform:
    """float32 samples in a file, less their mean."""

    def __init__(self, file: IO[bytes], mean: float = 0.0) -> None:
        self._file = file
        self._mean = np.float32(mean)
        self._length = file.seek(0, os.SEEK_END) // 4

    def __len__(self) -> int:
        return self._length

    def windows(self, starts: Sequence[int], length: int) -> Samples:
        """(len(starts), length). Beyond either end the clip is mirrored, as often as it takes."""
        period = max(1, 2 * (len(self) - 1))
        index = (np.asarray(starts)[:, None] + np.arange(length)) % period
        index = np.minimum(index, period - index)
        first, last = int(index.min()), int(index.max())
        self._file.seek(4 * first)
        return np.frombuffer(self._file.read(4 * (last + 1 - first)), np.float32)[index - first] - self._mean


@contextmanager
def decoded(path: str, sample_rate: int, channel: int | None) -> Iterator[Waveform]:
    """The samples that `read_audio` gives."""
    with SpooledTemporaryFile(_MEMORY_BYTES) as file:
        total, count = 0.0, 0
        for block in stream_samples(Clip(path), sample_rate, channel):
            file.write(block.tobytes())
            total, count = total + float(block.sum(dtype=np.float64)), count + len(block)
        yield Waveform(file, total / count)


def touching_windows(blocks: Iterable[Samples], length: int) -> Iterator[Samples]:
    """The samples in pieces of `length`. The last has from a half to one and a half times that, or is all there is."""
    held = np.empty(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while 2 * len(held) >= 3 * length:
            yield held[:length]
            held = held[length:]
    yield held


def numbers_of(values: ArrayLike) -> NDArray[Any]:
    """An array, a tensor on any device or nested lists, as an array of real numbers that is finite and not empty."""
    if isinstance(values, Tensor):
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise AudioError("expected an array of numbers, but its rows differ in length") from error
    if array.dtype.kind not in "fiu" or not array.ndim or not array.size:
        raise AudioError(f"expected a path or an array of numbers, got {type(values).__name__} of shape {array.shape}")
    if not np.isfinite(array).all():
        raise AudioError("the array holds NaN or infinite values")
    return array


def mono_samples(values: ArrayLike, sample_rate: int | None, new_rate: int, channel: int | None) -> Samples:
    """What reading a file of these samples gives. Of two axes, the shorter is the channels. Integers are PCM."""
    array = numbers_of(values)
    if sample_rate is None:
        raise AudioError("an array of samples needs its sample_rate")
    check_sample_rate(sample_rate)
    if array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(f"expected (samples,), (samples, channels) or (channels, samples), got shape {array.shape}")
    channels = np.atleast_2d(array if len(array) <= array.shape[-1] else array.T).astype(np.float32)
    if array.dtype.kind != "f":
        channels /= 2.0 ** (8 * array.itemsize - 1)
    if channel is not None and channel >= len(channels):
        raise AudioError(f"the array has {len(channels)} channel(s), so there is no channel {channel}")
    channels -= channels.mean(1, np.float64, keepdims=True)
    mono = channels.mean(0) if channel is None else channels[channel]
    if channel is None and mono.std() < _CANCELLED * channels.std():
        raise AudioError("the array's channels cancel when they are averaged. Give one of them.")
    resampled = mono if sample_rate == new_rate else soxr.resample(mono, sample_rate, new_rate)
    return resampled if len(resampled) else np.zeros(1, np.float32)
