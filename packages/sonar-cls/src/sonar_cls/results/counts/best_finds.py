"""The detections that are likeliest to confirm presence in each period."""

import numpy as np

from sonar_cls.results.counts.periods import Per
from sonar_cls.results.counts.verdicts import ACCEPTED, UNJUDGED, Judged


def best_finds(judged: Judged, per: Per = "day", calls_to_confirm: int = 1, each: int = 1) -> np.ndarray:
    """Indices: the best unjudged find of every period that is not yet confirmed, then the second best, up to `each`."""
    d = judged.detections
    period = d.period_numbers(per)
    is_open = np.bincount(period, judged.status == ACCEPTED) < calls_to_confirm
    waiting = np.flatnonzero(is_open[period] & (judged.status == UNJUDGED))
    waiting = waiting[np.argsort(period[waiting] + (1 - d.rank[waiting]), kind="stable")]
    rounds = np.arange(len(waiting)) - np.searchsorted(period[waiting], period[waiting])
    return waiting[rounds < each][np.argsort(rounds[rounds < each], kind="stable")]
