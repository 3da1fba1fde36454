"""DEMON: the spectrum of the envelope of cavitation noise, in which a propeller's beat is a line."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from petl_methods import InputError
from scipy import fft, ndimage

from sonar_cls.acoustics import lofar
from sonar_cls.acoustics.grams import (
    Gram,
    background,
    decibels,
    independent_rows,
    median,
    median_share,
    peaks_over,
    power_of,
    spectra,
)

WINDOW_SECONDS, SHORTEST_SECONDS, BIN_HZ, TOP_HZ = 10, 4, 0.1, 100.0
LOWEST_RATE = 1000
# Swell and its harmonics lie below this.
LOWEST_HZ = 1.2
_BAND_EDGES = (200, 500, 1000, 2000, 4000, 8000, 16_000, 32_000)
_SMOOTH_BINS, _TONAL_RATIO = 64, 4
_SWELL_SECONDS, _FADE_SECONDS, _BANG_RATIO = 0.4, 0.1, 100
# What lies this far below the strongest bin is the rounding of the samples, which follows that bin's tone.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Modulation:
    """The envelope's spectra, in the band of the sound where they show a line best.

    Attributes:
        power: (rows, bins), where the usual noise has a mean of 1.
        seconds: Each row's middle.
        rows: How many of the rows are independent.
        bands_tried: How many bands the best was chosen from.
    """

    power: np.ndarray
    seconds: np.ndarray
    rows: float
    bands_tried: int

    def gram(self) -> Gram:
        mean = self.power.mean(axis=0)
        level = np.maximum(ndimage.median_filter(mean, 41, mode="mirror") / median_share(self.rows), 1)
        return Gram(decibels(self.power / level).astype(np.float32), self.seconds, np.arange(len(mean)) * BIN_HZ)


def demongram(samples: np.ndarray, rate: int, top: float = TOP_HZ) -> Gram:
    """Of mono samples, with a row for about every 5 s and a bin for each 0.1 Hz up to `top`."""
    if len(samples) < SHORTEST_SECONDS * rate or rate < LOWEST_RATE:
        raise InputError(
            f"DEMON needs {SHORTEST_SECONDS} s of sound sampled at {LOWEST_RATE:,} Hz or more, "
            f"and this is {len(samples) / rate:.2g} s at {rate:,} Hz."
        )
    return modulation(samples, rate, lofar.steady_spectrum(lofar.power_spectra(samples, rate)[0]), top).gram()


def modulation(
    samples: np.ndarray, rate: int, spectrum: np.ndarray, top: float = TOP_HZ, codec_hz: float | None = None
) -> Modulation:
    """`spectrum` is the samples' `steady_spectrum`. The harmonics of `codec_hz` are left out.

    Where the propeller is heard depends on the vessel and the sea, so every run of neighbouring octaves is tried.
    """
    envelope_rate = math.ceil(2.5 * max(top, TOP_HZ))
    envelopes = _envelopes(np.asarray(samples, np.float32), rate, spectrum, envelope_rate)
    window = min(WINDOW_SECONDS * envelope_rate, envelopes.shape[1])
    bands, middles = spectra(envelopes, window, WINDOW_SECONDS * envelope_rate)
    bands = bands[..., : round(top / BIN_HZ) + 1]
    # A band that is narrow, or full of clicks, has a noisy envelope and counts for less.
    sums = np.cumsum([0 * bands[0], *(bands / _noise(power_of(bands)))], axis=0)
    runs = power_of(np.stack([high - low for low, high in itertools.combinations(sums, 2)][::-1]))
    runs /= _noise(runs)
    if codec_hz:
        hz = np.arange(runs.shape[-1]) * BIN_HZ
        runs[..., np.abs(hz - codec_hz * np.maximum(np.round(hz / codec_hz), 1)) < 2.5 * BIN_HZ] = 1
    best = max(runs, key=lambda run: _best_line(run.mean(axis=0)))
    rows = independent_rows(len(best), envelopes.shape[1] / window)
    return Modulation(best, middles / envelope_rate, rows, len(runs))


def _noise(power: np.ndarray) -> np.ndarray:
    # Every other bin will do, since neighbours are alike.
    return median(power[..., ::2])[..., None] / math.log(2) + 1e-20


def _best_line(profile: np.ndarray) -> float:
    peaks = peaks_over(profile, 0, round(LOWEST_HZ / BIN_HZ))[:8]
    return float(np.max(profile[peaks] / np.maximum(background(profile, peaks), 1), initial=0))


def _envelopes(samples: np.ndarray, rate: int, spectrum: np.ndarray, envelope_rate: int) -> np.ndarray:
    """(bands, samples): how far the power in each octave is from its slow trend, as a share of that trend."""
    size = fft.next_fast_len(len(samples), real=True)
    # A cut through loud low sound would be a click in every band.
    faded, fade = samples.copy(), np.sin(np.linspace(0, np.pi / 2, round(_FADE_SECONDS * rate))) ** 2
    faded[: len(fade)] *= fade
    faded[-len(fade) :] *= fade[::-1]
    seconds, whole = size / rate, fft.rfft(faded, size, overwrite_x=True)
    ends = np.ceil((np.arange(len(spectrum)) + 0.5) * seconds * lofar.BIN_HZ).astype(int)
    whole *= np.repeat(_whitening(spectrum), np.diff(ends, prepend=0))[: len(whole)]
    top, count = min(lofar.USABLE * rate, _BAND_EDGES[-1]), round(seconds * envelope_rate)
    edges = [round(edge * seconds) for edge in (*(edge for edge in _BAND_EDGES if 1.4 * edge < top), top)]
    beats = np.zeros((len(edges) - 1, count // 2 + 1), np.complex64)
    for band, (low, high) in zip(beats, itertools.pairwise(edges), strict=True):
        # One side of a spectrum gives the analytic signal. The room added keeps fast beats from folding into slow ones.
        analytic = fft.ifft(whole[low:high], fft.next_fast_len(high - low + count, real=True))
        band[:] = fft.rfft(power_of(analytic))[: len(band)]
    slow = np.exp(-2 * (np.pi * _SWELL_SECONDS * np.arange(beats.shape[1]) / seconds) ** 2)
    envelopes, trends = fft.irfft(beats, count), fft.irfft(beats * slow, count)
    shares = envelopes / np.maximum(trends, 1e-6 * trends.max(axis=1, keepdims=True) + 1e-30) - 1
    # Where a bang is all that a band holds, what rings on after it would be taken for a beat.
    shares[trends.max(axis=1) > _BANG_RATIO * median(trends)] = 0
    return shares[:, : len(samples) * envelope_rate // rate].astype(np.float32)


def _whitening(spectrum: np.ndarray) -> np.ndarray:
    """Each bin's weight. A tonal gets none, since any two of them beat as a propeller does."""
    blocks = spectrum[: len(spectrum) // _SMOOTH_BINS * _SMOOTH_BINS].reshape(-1, _SMOOTH_BINS)
    middles = (np.arange(len(blocks)) + 0.5) * _SMOOTH_BINS
    smooth = np.interp(np.arange(len(spectrum)), middles, median(blocks)) + 1e-30
    is_tonal = ndimage.maximum_filter1d(spectrum > _TONAL_RATIO * smooth, 3)
    is_rounding = smooth < _ROUNDING * spectrum[round(lofar.LOWEST_HZ / lofar.BIN_HZ) :].max()
    return np.where(is_tonal | is_rounding, 0, smooth**-0.5).astype(np.float32)
