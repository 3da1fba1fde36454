import numpy as np
import pytest
from petl_methods.experiment.reports.statistics import interval, paired_difference, resample_weights, with_seed_noise
from scipy import stats


def scored(per_item):
    """Means (seeds,) and resampled means (seeds, resamples) of per-item scores (seeds, items)."""
    items = per_item.shape[-1]
    return per_item.mean(axis=-1), per_item @ resample_weights(items).T / items


def test_one_seed_gives_the_paired_t_interval_of_the_items():
    random = np.random.default_rng(0)
    first = random.normal(0, 5, 400)
    second = first - random.normal(0.1, 0.5, 400)
    difference, expected = paired_difference(*scored(first), *scored(second)), stats.ttest_rel(first, second)
    assert (difference.low, difference.high) == pytest.approx(expected.confidence_interval(), abs=0.006)
    assert difference.verdict == "better"
    assert paired_difference(*scored(second), *scored(first)).verdict == "worse"


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_seeds_that_disagree_widen_the_interval_as_students_t_does(seeds):
    values = np.linspace(0.70, 0.78, seeds)
    expected = stats.t.interval(0.95, seeds - 1, values.mean(), stats.sem(values))
    assert interval(with_seed_noise(values, np.tile(values[:, None], 2000))) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(("wins", "units"), [(0, 10), (4, 4), (7, 7), (4, 60), (8, 60)])
def test_a_method_that_never_loses_is_better_only_where_the_sign_test_says_so(wins, units):
    difference = paired_difference(*scored(np.arange(units) < wins), *scored(np.zeros(units)), units)
    assert difference.is_clear == (wins > 0 and stats.binomtest(wins, wins).pvalue < 0.05)
    assert difference.is_clear == (difference.p_value < 0.05)
    assert difference.high - difference.low > 0.1


def test_equal_methods_are_called_different_in_at_most_one_study_in_twenty():
    random = np.random.default_rng(0)
    weights = resample_weights(60, 500).T / 60
    false_alarms = 0
    for _ in range(200):
        # Each method has its own luck with each item, and each of its three seeds its own luck overall.
        sides = [random.normal(0, 1, 60) + random.normal(0, 0.2, (3, 1)) for _ in range(2)]
        false_alarms += paired_difference(*(x for side in sides for x in (side.mean(axis=1), side @ weights))).is_clear
    assert false_alarms <= 10
