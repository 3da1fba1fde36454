"""Bootstrap intervals and paired comparisons, over test units and training seeds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000


def resample_weights(units: int, resamples: int = RESAMPLES, seed: int = 0) -> np.ndarray:
    """How often each unit (a clip, recording or vessel) is drawn in each resample: (resamples, units)."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), size=resamples)


def interval(samples: ArrayLike) -> tuple[float, float]:
    """The central 95% of the samples. NaNs, from resamples on which a score is undefined, are left out."""
    low, high = np.nanpercentile(np.asarray(samples, dtype=np.float64), [2.5, 97.5])
    return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    """One system's score minus another's, with its 95% interval and two-sided p-value."""

    value: float
    low: float
    high: float
    p_value: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def verdict(self) -> str:
        if not self.is_clear:
            return "cannot be told apart"
        return "better" if self.value > 0 else "worse"


def with_seed_noise(values: ArrayLike, resampled: ArrayLike) -> np.ndarray:
    """Plausible values of the mean over seeds, (resamples,), from `values` (seeds,) and `resampled` (seeds, resamples).

    Three seeds are too few to bootstrap, so their spread enters as Student's t, added to the test set's.
    """
    per_seed = np.atleast_1d(np.asarray(values, dtype=np.float64))
    samples = np.atleast_2d(np.asarray(resampled, dtype=np.float64)).mean(axis=0)
    if len(per_seed) < 2:
        return samples
    from scipy.special import stdtrit  # Slow to import, and scoring one system does not need it.

    standard_error = per_seed.std(ddof=1) / np.sqrt(len(per_seed))
    # Evenly spaced quantiles, since random draws from so heavy a tail give lopsided intervals.
    quantiles = stdtrit(len(per_seed) - 1, (np.arange(len(samples)) + 0.5) / len(samples))
    return samples + standard_error * np.random.default_rng(0).permutation(quantiles)


def paired_difference(
    first: ArrayLike, first_resampled: ArrayLike, second: ArrayLike, second_resampled: ArrayLike
) -> Difference:
    """`first` minus `second`, both scored on the same resamples.

    A side is one score with its (resamples,) array, or (seeds,) scores with a (seeds, resamples) array.
    """
    differences = np.subtract(first, second)
    samples = with_seed_noise(differences, np.subtract(first_resampled, second_resampled))
    smaller_tail = min(np.sum(samples <= 0), np.sum(samples >= 0))
    p_value = min(1.0, 2 * (smaller_tail + 1) / (len(samples) + 1))
    return Difference(float(np.mean(differences)), *interval(samples), float(p_value))
