"""The detections that are likeliest to confirm presence in each period."""

import numpy as np

from sonar_cls.results.counts.periods import Per, numbered, periods_of
from sonar_cls.results.counts.verdicts import ACCEPTED, UNJUDGED, Judged


def best_finds(judged: Judged, per: Per = "day", calls_to_confirm: int = 1, each: int = 1) -> np.ndarray:
    """Indices: the best unjudged find of every period that is not yet confirmed, then the second best, up to `each`."""
    return best_by_period(judged, per, calls_to_confirm, each)[:, 0]


def best_by_period(judged: Judged, per: Per, calls_to_confirm: int, each: int) -> np.ndarray:
    """(finds, 3): those indices, a number for the period that each is offered for, and how many are accepted there."""
    d, (late, later) = judged.detections, judged.detections.carried_over(per)
    index = np.r_[np.arange(len(d)), late]
    periods, period = numbered(np.r_[periods_of(d.hour, per), later])
    period, status = numbered(d.site[index] * len(periods) + period)[1], judged.status[index]
    accepted = np.bincount(period, status == ACCEPTED).astype(int)[period]
    waiting = np.flatnonzero((accepted < calls_to_confirm) & (status == UNJUDGED))
    waiting = waiting[np.argsort(period[waiting] + (1 - d.rank[index[waiting]]), kind="stable")]
    rounds = np.arange(len(waiting)) - np.searchsorted(period[waiting], period[waiting])
    waiting = waiting[rounds < each][np.argsort(rounds[rounds < each], kind="stable")]
    # One that covers several periods is offered once, for the first that needs it.
    waiting = waiting[np.sort(np.unique(index[waiting], return_index=True)[1])]
    return np.c_[index[waiting], period[waiting], accepted[waiting]]
