"""Spectra in time, and the test of whether a peak in them is more than noise."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

# Bins from a peak. The first two hold its own skirt.
NEAR, _FAR = np.arange(3, 9), np.arange(3, 33)
_SIDES = (-_FAR, _FAR, np.r_[-NEAR, NEAR])
REACH = int(_FAR[-1])
# A Hann window shares this much of its noise power with the next, half a window on.
_SHARED = 1 / 36


@dataclass(frozen=True)
class Gram:
    """`db` is (rows, bins), in decibels over the background. `seconds` has each row's middle, and `hz` each bin's."""

    db: np.ndarray
    seconds: np.ndarray
    hz: np.ndarray


def decibels(power: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-30))


def spectra(values: np.ndarray, window: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The complex (..., rows, bins) spectra of half-overlapping Hann windows, and each one's middle, in samples.

    They are scaled so that twice their squares add up to the mean square, when `size` is `window`.
    """
    spare = values.shape[-1] - window
    firsts = np.linspace(0, spare, round(2 * spare / window) + 1).round().astype(int)
    frames = sliding_window_view(values, window, axis=-1)[..., firsts, :]
    frames -= frames.mean(axis=-1, keepdims=True)
    frames *= (1 - np.cos(np.arange(window, dtype=np.float32) * (2 * math.pi / window))) / (window * math.sqrt(1.5))
    return fft.rfft(frames, size), firsts + window / 2


def power_of(spectrum: np.ndarray) -> np.ndarray:
    power = np.abs(spectrum)
    return np.square(power, out=power)


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis. On short rows this is several times as fast as NumPy's own."""
    ordered, count = np.sort(values), values.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2


def background(profile: np.ndarray, peaks: np.ndarray | int) -> np.ndarray:
    """The median level beside each peak: the greatest of below it, above it and close to it.

    So the edge of a band, or a hump, is not taken for a line.
    """
    padded, at = (
        np.concatenate([profile[REACH:0:-1], profile, profile[-2 : -REACH - 2 : -1]]),
        np.asarray(peaks)[..., None] + REACH,
    )
    return np.max([median(padded[at + side]) for side in _SIDES], axis=0)


def independent_rows(rows: int, span: float) -> float:
    """How many of these rows count, when they cover `span` windows' length."""
    return min(rows, 2 * span - 1) / (1 + 2 * _SHARED * (1 - 1 / rows))


def median_share(rows: float) -> float:
    """The median of noise that was averaged over so many rows, as a share of its mean."""
    return float(special.gammaincinv(rows, 0.5) / rows)


def threshold(rows: float, probability: float) -> float:
    """The ratio to its mean that a bin of noise, averaged over so many rows, passes with that probability."""
    return float(special.gammainccinv(rows, probability) / rows)


def peaks_over(profile: np.ndarray, least: float, first: int) -> np.ndarray:
    """The local maxima from bin `first` on that pass `least`, the highest first."""
    middle = profile[1:-1]
    peaks = 1 + np.flatnonzero((middle > least) & (middle >= profile[:-2]) & (middle > profile[2:]))
    peaks = peaks[peaks >= first]
    return peaks[np.argsort(-profile[peaks])]
