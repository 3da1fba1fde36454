"""The tonals of a stretch: lines that stand over the background for most of it, though they may drift."""

import math

import numpy as np

from sonar_cls.acoustics import lofar
from sonar_cls.acoustics.grams import (
    NEAR,
    REACH,
    background,
    decibels,
    independent_rows,
    median,
    median_share,
    peaks_over,
    threshold,
)
from sonar_cls.acoustics.stretches import Stretch
from sonar_cls.acoustics.tracks import Line

# The Doppler shift of a vessel that passes at 20 knots and 70 m changes by this share in a second.
_FASTEST_DRIFT = 0.001
# No row counts for more than this many thresholds, so that a call or a knock makes no tonal.
_CAP = 2.5
_BY_FAR = 1.7
# A line this far below the strongest comes from the rounding of the samples.
_ROUNDING = 1e-9
_WIDTH = np.arange(-2, 3)


def tonals_of(stretch: Stretch, probability: float) -> list[Line]:
    """By frequency. Noise alone gives any with at most that `probability`."""
    ratios, middles, seconds = stretch.ratios, stretch.spectra[1], stretch.end - stretch.start
    (rows, bins), times = ratios.shape, middles / seconds - 0.5
    # Each path is straight, and rises by so many bins in the stretch. The gentlest come first.
    most = int(_FASTEST_DRIFT * seconds * min(bins, lofar.TOP_HZ / lofar.BIN_HZ) / 2) * 2
    rises = np.array(sorted(range(-most, most + 1, 2), key=abs))
    is_allowed = np.abs(rises)[:, None] <= _FASTEST_DRIFT * seconds * np.arange(bins)
    independent = independent_rows(rows, seconds / lofar.WINDOW_SECONDS)
    least = threshold(independent, probability / is_allowed.sum())
    margin = most // 2 + REACH
    paths, cap = margin + np.outer(rises, times).round().astype(int), _CAP * least
    whole = np.pad(ratios, ((0, 0), (margin, margin)), "reflect")
    usual = np.pad(stretch.usual, margin, "reflect")
    left, every_row = whole.copy(), np.arange(rows)

    def softened(values: np.ndarray) -> np.ndarray:
        return np.minimum(values, cap) + np.log(np.maximum(values / cap, 1))

    sums = np.zeros((len(rises), bins), np.float32)
    for row, firsts in zip(softened(whole), paths.T, strict=True):
        sums += np.lib.stride_tricks.sliding_window_view(row, bins)[firsts]
    lines, first = [], round(lofar.LOWEST_HZ / lofar.BIN_HZ)
    faintest = _ROUNDING * stretch.spectrum[first:].max()
    for peak in peaks_over((sums * is_allowed).max(axis=0) / rows, least, first):
        best = np.argmax(softened(left[every_row, peak + paths[is_allowed[:, peak]]]).sum(axis=1))
        path = peak + paths[best]
        if np.minimum(left[every_row, path], cap).mean() < least or stretch.spectrum[peak] < faintest:
            continue
        around = whole[every_row[:, None], path[:, None] + np.arange(-REACH, REACH + 1)]
        profile = around.mean(axis=0)
        floor = _floor(profile, usual[peak + margin - REACH :][: len(profile)]) / median_share(independent)
        if profile[REACH] < least * floor:
            continue
        excess = np.maximum(around[:, REACH + _WIDTH] - 1, 0)
        # Loud rows must not outweigh the others, or the frequency would be that of the loudest moment.
        excess /= np.maximum(excess.sum(axis=1, keepdims=True), cap)
        middle = peak + (excess * ((path - peak - margin - rises[best] * times)[:, None] + _WIDTH)).sum() / excess.sum()
        height = profile[REACH - 1 : REACH + 2].max() / median(profile)
        lines.append(Line("tonal", middle * lofar.BIN_HZ, float(decibels(height)), rises[best] * lofar.BIN_HZ))
        _rub_out(left, path, math.sqrt(least))
    return sorted(lines, key=lambda line: line.hz)


def _floor(profile: np.ndarray, usual: np.ndarray) -> float:
    """What the middle of a profile must stand over: the higher of two estimates, unless it clears either by far.

    The wide one is too low along the edge of a band, and too high in a valley. The close one, from the spectrum as it
    was before it was divided by the `usual` power, is too high among other lines.
    """
    wide = float(background(profile, REACH))
    close = float(median((profile * usual / usual[REACH])[REACH + np.array([-NEAR, NEAR])]).max())
    return min(max(wide, close), _BY_FAR * min(wide, close))


def _rub_out(ratios: np.ndarray, path: np.ndarray, floor: float) -> None:
    """A line and its skirts, which other paths would cross. They end where a row stops falling, or is noise."""
    rows, steps = np.arange(len(ratios))[:, None], np.arange(1, REACH + 1)
    ratios[rows[:, 0], path] = 1
    for side in (path[:, None] - steps, path[:, None] + steps):
        values = ratios[rows, side]
        is_falling = np.diff(values, prepend=np.inf) < 0
        is_skirt = np.logical_and.accumulate((steps <= 2) | (is_falling & (values > floor)), axis=1)
        ratios[rows, side] = np.where(is_skirt, 1, values)
