"""Audio that is already in memory."""

import sys
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from audiofeat.audio.reading import Samples
from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, check_channel, check_sample_rate

_CANCELLED = 0.01


def numbers_of(values: ArrayLike) -> NDArray[Any]:
    """An array, a tensor on any device or nested lists, as an array of real numbers that is finite and not empty."""
    # Reading audio needs no torch, and whoever holds a tensor has imported it.
    if (torch := sys.modules.get("torch")) and isinstance(values, torch.Tensor):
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


def mono_samples(values: ArrayLike, sample_rate: int | None, new_rate: int, channel: int | None = None) -> Samples:
    """What reading a file of these samples at `new_rate` gives.

    `values` is an array or a tensor. Of two axes, the shorter is the channels. Integers are PCM.
    """
    array = numbers_of(values)
    if sample_rate is None:
        raise AudioError("an array of samples needs its sample_rate")
    check_sample_rate(sample_rate)
    check_sample_rate(new_rate, "new_rate")
    check_channel(channel)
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
