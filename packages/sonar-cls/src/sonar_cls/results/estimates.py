"""A score with what its interval needs: its resamples, and how much independent evidence is behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from petl_methods.experiment.reports import (
    Difference,
    paired_difference,
    rate_interval,
    share_interval,
    with_seed_noise,
)


@dataclass(frozen=True)
class Estimate:
    """One score.

    Attributes:
        value: NaN if there is nothing to measure it by.
        resampled: (resamples,) its value on each resample of whole groups.
        evidence: For a share, how many independent trials the data is worth. For a rate, how many hours.
    """

    value: float
    resampled: np.ndarray
    evidence: float
    is_rate: bool = False

    @property
    def known(self) -> float | None:
        return None if math.isnan(self.value) else self.value

    @property
    def interval(self) -> list[float] | None:
        exact = rate_interval if self.is_rate else share_interval
        return None if self.known is None else list(exact(self.value, self.resampled, self.evidence))


def independent_trials(sizes: np.ndarray) -> float:
    """What groups of these sizes are worth if each is right or wrong as a whole: fewer, the more unequal they are."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if sizes.any() else 0.0


def class_balanced(sizes: np.ndarray) -> np.ndarray:
    """(groups,) each one's weight in a mean over classes, from its (groups, classes) counts."""
    return (sizes / np.where(sizes.any(axis=0), sizes.sum(axis=0), 1)).sum(axis=1)


def interval_over_seeds(seeds: Sequence[Estimate]) -> tuple[float, float]:
    """Of the mean of a share over training seeds."""
    values, resampled = stacked(seeds)
    return share_interval(values.mean(), with_seed_noise(values, resampled), min(each.evidence for each in seeds))


def difference_over_seeds(first: Sequence[Estimate], second: Sequence[Estimate]) -> Difference:
    return paired_difference(*stacked(first), *stacked(second), min(each.evidence for each in (*first, *second)))


def stacked(seeds: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Values (seeds,) and resamples (seeds, resamples)."""
    return np.array([each.value for each in seeds]), np.array([each.resampled for each in seeds])
