"""Which tonals are harmonics of one fundamental, as those of one engine or pump are."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonar_cls.acoustics.tracks import Line

_LOWEST_FUNDAMENTAL_HZ, _SLACK_HZ = 3.0, 0.25
_FEWEST_MEMBERS, _HIGHEST_SEED, _MOST_SEEDS = 3, 12, 40
# The share of a family's harmonics that is expected to show.
_SHOWING = 0.7
# How much likelier than a coincidence a family must be, after allowing for the number that were tried.
_ODDS = 20


def with_families(tonals: Sequence[Line]) -> list[Line]:
    """The same tonals, which are in order of frequency, each with its place in a family if it has one."""
    tonals, hz = list(tonals), np.array([line.hz for line in tonals])
    # The chance that a frequency picked at random, up to each tonal's, would be near one.
    chance, free = np.minimum(2 * _SLACK_HZ * np.arange(1, len(hz) + 1) / hz, _SHOWING), np.arange(len(hz))
    while len(free) >= _FEWEST_MEMBERS and (numbers := _best_family(hz[free], chance[free])).any():
        fundamental = float(numbers @ hz[free] / (numbers @ numbers))
        for index, number in zip(free[numbers > 0], numbers[numbers > 0], strict=True):
            tonals[index] = replace(tonals[index], harmonic=int(number), fundamental_hz=fundamental)
        free = free[numbers == 0]
    return tonals


def _best_family(hz: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Each tonal's number in it, or 0. Every tonal is tried as each of the first harmonics."""
    tried = (hz[:_MOST_SEEDS, None] / np.arange(1, _HIGHEST_SEED + 1)).reshape(-1, 1)
    numbers = np.round(hz / tried)
    is_hit = (np.abs(hz - numbers * tried) <= _SLACK_HZ) & (tried >= _LOWEST_FUNDAMENTAL_HZ)
    hits = is_hit.cumsum(axis=1)
    # Of the family that ends at each tonal. One hit is the tonal that it was made from, and proves nothing.
    evidence = (hits - 1) * np.log(_SHOWING / chance) + (numbers - hits) * math.log(1 - _SHOWING)
    evidence[~is_hit | (hits < _FEWEST_MEMBERS)] = -np.inf
    best, last = np.unravel_index(np.argmax(evidence), evidence.shape)
    is_sure = evidence[best, last] > math.log(_ODDS * len(tried))
    return numbers[best] * is_hit[best] * (np.arange(len(hz)) <= last) * is_sure
