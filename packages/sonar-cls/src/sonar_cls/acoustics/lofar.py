"""LOFAR: long, fine spectra of the low frequencies, each divided by its background."""

import itertools

import numpy as np
from petl_methods import InputError
from scipy import ndimage

from sonar_cls.acoustics.grams import Gram, decibels, median, power_of, spectra

WINDOW_SECONDS, BIN_HZ, LOWEST_HZ, TOP_HZ = 2, 0.5, 4.0, 1000.0
# Above this share of the sample rate, a recorder's own filter shapes the spectrum.
USABLE = 0.45
_BACKGROUND_BINS, _GAIN_BINS = 61, 200


def lofargram(samples: np.ndarray, rate: int, top: float = TOP_HZ) -> Gram:
    """Of mono samples, with a row for each second and a bin for each 0.5 Hz up to `top`."""
    power, seconds = power_spectra(samples, rate)
    ratios = over_background(power, usual_power(power, top))
    return Gram(decibels(ratios), seconds, np.arange(ratios.shape[1]) * BIN_HZ)


def power_spectra(samples: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean square in each bin up to half the rate, as (rows, bins), and each row's middle in seconds."""
    if len(samples) < (window := WINDOW_SECONDS * rate):
        raise InputError(f"LOFAR needs {WINDOW_SECONDS} s of sound, and this lasts {len(samples) / rate:.2g} s.")
    rows, middles = spectra(np.asarray(samples, np.float32), window, window)
    power = power_of(rows)
    return np.add(power, power, out=power), middles / rate


def steady_spectrum(power: np.ndarray) -> np.ndarray:
    """The mean of the rows, each brought to the usual level first, so that one bang does not decide it."""
    levels = median(power[:, :: max(1, power.shape[1] // 500)]) + np.float32(1e-30)
    return (median(levels) / levels / len(levels)) @ power


def usual_power(power: np.ndarray, top: float) -> np.ndarray:
    """The background of each bin up to `top` Hz: the median over time, and then over 30 Hz."""
    bins = int(min(top / BIN_HZ, 2 * USABLE * power.shape[1])) + 1
    usual = median(power[:, : bins + _BACKGROUND_BINS].T)
    return ndimage.median_filter(usual, _BACKGROUND_BINS)[:bins] + np.float32(1e-30)


def over_background(power: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """`power` in the bins of `usual`, scaled so that noise has a mean of 1 at every frequency and in every row."""
    bins = len(usual)
    ratios = power[:, :bins] / usual + np.float32(1e-12)
    # Swell and knocks lift some rows. The lowest frequencies have a life of their own, so their bands are narrower.
    edges = [16, *(edge for edge in (60, 120, *range(_GAIN_BINS, bins, _GAIN_BINS)) if edge <= bins - 50), bins]
    gains = np.stack([median(ratios[:, low:high]) for low, high in itertools.pairwise(edges)], axis=1)
    middles = np.convolve(edges, [0.5, 0.5], "valid")
    # The median of noise in one bin is ln 2 of its mean.
    return (ratios * np.log(2) / [np.interp(np.arange(bins), middles, row) for row in gains]).astype(np.float32)
