"""Intervals and paired comparisons, over test units and training seeds.

SciPy is imported where it is used, or every command's help would wait for it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
_TAIL = 0.025


def resample_weights(units: int, resamples: int = RESAMPLES, seed: int = 0) -> np.ndarray:
    """How often each unit (a clip, recording or vessel) is drawn in each resample: (resamples, units)."""
    return np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), size=resamples)


def interval(samples: ArrayLike) -> tuple[float, float]:
    """The central 95% of the samples. NaNs, from resamples on which a score is undefined, are left out."""
    low, high = np.nanquantile(np.asarray(samples, dtype=np.float64), [_TAIL, 1 - _TAIL])
    return float(low), float(high)


def share_interval(share: float, samples: ArrayLike, trials: float) -> tuple[float, float]:
    """The samples' interval, widened to Clopper and Pearson's exact one for a share of so many independent trials.

    Resamples hold only what was seen, so by themselves they would take a few faultless trials for certainty.
    """
    from scipy import special

    (low, high), right, wrong = interval(samples), share * trials, (1 - share) * trials
    exact_low = special.betaincinv(right, wrong + 1, _TAIL) if right > 0 else 0
    exact_high = special.betaincinv(right + 1, wrong, 1 - _TAIL) if wrong > 0 else 1
    return max(0.0, min(low, float(exact_low))), min(1.0, max(high, float(exact_high)))


def rate_interval(rate: float, samples: ArrayLike, exposure: float) -> tuple[float, float]:
    """The samples' interval, widened to the exact one for a Poisson count of `rate * exposure`."""
    from scipy import special

    (low, high), count = interval(samples), rate * exposure
    exact_low = special.gammaincinv(count, _TAIL) / exposure if count > 0 else 0
    return min(low, float(exact_low)), max(high, float(special.gammaincinv(count + 1, 1 - _TAIL) / exposure))


def variance_over(samples: ArrayLike, units: int) -> float:
    """The samples' variance, enlarged for having resampled only so many units, as Student's t would have it."""
    from scipy import special

    widening = special.stdtrit(units - 1, _TAIL) / special.ndtri(_TAIL)
    return float(np.nanvar(np.asarray(samples)) * units / (units - 1) * widening**2)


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
    from scipy import special

    standard_error = per_seed.std(ddof=1) / np.sqrt(len(per_seed))
    return samples + standard_error * special.stdtrit(len(per_seed) - 1, _shuffled_levels(len(samples), seed=0))


def paired_difference(
    first: ArrayLike,
    first_resampled: ArrayLike,
    second: ArrayLike,
    second_resampled: ArrayLike,
    trials: float = math.inf,
) -> Difference:
    """`first` minus `second`, both scored on the same resamples.

    A side is one score with its (resamples,) array, or (seeds,) scores with a (seeds, resamples) array.

    For scores that count right and wrong, give the independent `trials` behind them. Each end of the interval then
    allows for one more, unseen, that goes against it, as an exact interval does: a few that agree prove nothing.
    """
    differences = np.subtract(first, second)
    samples = with_seed_noise(differences, np.subtract(first_resampled, second_resampled))
    samples = samples[~np.isnan(samples)]
    unseen = 1 - _shuffled_levels(len(samples), seed=1) ** (1 / trials)  # Its weight is Beta(1, trials).
    lower, upper = (1 - unseen) * samples - unseen, (1 - unseen) * samples + unseen
    smaller_tail = min(np.sum(lower <= 0), np.sum(upper >= 0))
    p_value = min(1.0, 2 * (smaller_tail + 1) / (len(samples) + 1))
    return Difference(float(np.mean(differences)), interval(lower)[0], interval(upper)[1], float(p_value))


def _shuffled_levels(count: int, seed: int) -> np.ndarray:
    """Evenly spaced from 0 to 1, since random draws from a heavy tail give lopsided intervals."""
    return np.random.default_rng(seed).permutation((np.arange(count) + 0.5) / count)
