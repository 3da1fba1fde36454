"""Audio that is already in memory."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, check_channel, check_sample_rate

Samples = NDArray[np.float32]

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


def channels_of(values: ArrayLike, sample_rate: int | None, channel: int | None) -> NDArray[np.float32]:
    """A copy of the chosen channel, or of all: (channels, samples)."""
    array = numbers_of(values)
    if sample_rate is None:
        raise AudioError("an array of samples needs its sample_rate")
    check_sample_rate(sample_rate)
    check_channel(channel)
    if array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(f"expected (samples,), (samples, channels) or (channels, samples), got shape {array.shape}")
    channels = np.atleast_2d(array if len(array) <= array.shape[-1] else array.T).astype(np.float32)
    if array.dtype.kind != "f":
        channels /= 2.0 ** (8 * array.itemsize - 1)
    if channel is not None and channel >= len(channels):
        raise AudioError(f"the array has {len(channels)} channel(s), so there is no channel {channel}")
    return channels if channel is None else channels[channel : channel + 1]


def resamplings(rate: int, new_rate: int, source_rate: int | None) -> list[tuple[int, int]]:
    """The rate before and after each step."""
    return [step for step in pairwise([rate, min(rate, source_rate or rate), new_rate]) if step[0] != step[1]]


def mono_samples(
    values: ArrayLike,
    sample_rate: int | None,
    new_rate: int,
    channel: int | None = None,
    source_rate: int | None = None,
) -> Samples:
    """What reading a file of these samples at `new_rate` gives, by way of `source_rate` if they are faster than that.

    `values` is an array or a tensor. Of two axes, the shorter is the channels. Integers are PCM.
    """
    channels = channels_of(values, sample_rate, channel)
    check_sample_rate(new_rate, "new_rate")
    if source_rate is not None:
        check_sample_rate(source_rate, "source_rate")
    channels -= channels.mean(1, np.float64, keepdims=True)
    mono = channels.mean(0)
    if mono.std() < _CANCELLED * channels.std():
        raise AudioError("the array's channels cancel when they are averaged. Give one of them.")
    for step in resamplings(sample_rate or new_rate, new_rate, source_rate):
        mono = soxr.resample(mono, *step)
    return mono if len(mono) else np.zeros(1, np.float32)
