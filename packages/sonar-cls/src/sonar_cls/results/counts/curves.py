"""How the share of true detections changes with the score inside each band, from that band's own verdicts.

A curve only says where a band's calls are likeliest to lie. The limits do not trust its shape: each slice of the band
may stray from it on its own, so false alarms among the best scores are still allowed for. Limits that held to the
curve would be narrower, and would miss the truth too often on such days.
"""

import numpy as np

from sonar_cls.results.counts.intervals import highest_sum
from sonar_cls.results.counts.periods import numbered

_FEWEST_FOR_A_SLOPE = 8
# Where the verdicts fall cleanly on two sides of a score, the slope would grow without end.
_RIDGE = 0.02
# Heights are in deviations from their band's mean.
_REACH, _SLICES_PER_DEVIATION = 3, 8
_STEPS, _LONGEST_STEP = 25, 2


class Curves:
    """A logistic curve for each band. Bands are counted from 0, and each has drawn and undrawn detections.

    Every argument has a value for each detection. `stands_for` is its weight in the sample, were it drawn.
    """

    def __init__(self, band: np.ndarray, height: np.ndarray, stands_for: np.ndarray, is_drawn: np.ndarray) -> None:
        self._band, self._is_drawn, self._drawn = band, is_drawn, band[is_drawn]
        weight, whole = stands_for[is_drawn], np.bincount(band)
        trials = self._total(weight) ** 2 / self._total(weight**2)
        self._weight = weight * (trials / self._total(weight))[self._drawn]
        height = height - (np.bincount(band, height) / whole)[band]
        spread = np.sqrt(np.bincount(band, height**2) / whole)
        has_slope = (trials >= _FEWEST_FOR_A_SLOPE) & (spread > 1e-9)
        self._height = (height * (has_slope / np.maximum(spread, 1e-9))[band]).clip(-_REACH, _REACH)
        # Each band spends a verdict on its own share, as a variance spends one on its mean, and one on its slope.
        self._trials = trials - 1 - has_slope

        width, rest = 2 * _REACH * _SLICES_PER_DEVIATION + 1, band[~is_drawn]
        places = ((self._height[~is_drawn] + _REACH) * _SLICES_PER_DEVIATION).astype(int)
        keys, self._slice = numbered(rest * width + places)
        self._slice_band, self._sizes = keys // width, np.bincount(self._slice)
        self._rest = np.bincount(rest)
        # A slice's part of its band's verdicts: less where detections are drawn less often.
        rarity = np.bincount(self._slice, stands_for[~is_drawn]) / self._sizes
        usual = np.bincount(rest, stands_for[~is_drawn]) / self._rest
        self._part = self._sizes / rarity * (usual / self._rest)[self._slice_band]

    def _total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._drawn, values)

    def shares(self, verdicts: np.ndarray) -> np.ndarray:
        """Each undrawn detection's chance of a 1, from the `verdicts` on the drawn ones. By Newton's method."""
        band, height = self._drawn, self._height[self._is_drawn]
        level, slope = np.zeros((2, len(self._trials)))
        for _ in range(_STEPS):
            fitted = _logistic(level[band] + slope[band] * height)
            miss, doubt = self._weight * (verdicts - fitted), self._weight * fitted * (1 - fitted) + 1e-15
            middle = self._total(doubt * height) / self._total(doubt)
            apart = height - middle[band]
            turn = (self._total(miss * apart) - _RIDGE * slope) / (self._total(doubt * apart**2) + _RIDGE)
            rise, turn = np.clip([self._total(miss) / self._total(doubt), turn], -_LONGEST_STEP, _LONGEST_STEP)
            level, slope = level + rise - turn * middle, slope + turn
        return _logistic(level[self._band] + slope[self._band] * self._height)[~self._is_drawn]

    def highest(self, verdicts: np.ndarray, row: np.ndarray, rows: int) -> np.ndarray:
        """(rows,) the upper limit of how many undrawn detections would get a 1. `row` is each band's."""
        trials = np.maximum(self._trials + 1 / np.bincount(row)[row], 0.1)
        # What is left is itself only a draw from that share.
        trials = 1 / (1 / trials + 1 / self._rest)
        shares, band = np.bincount(self._slice, self.shares(verdicts)) / self._sizes, self._slice_band
        return highest_sum(row[band], self._sizes, shares, trials[band] * self._part, rows)


def _logistic(values: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(values / 2)) / 2)
