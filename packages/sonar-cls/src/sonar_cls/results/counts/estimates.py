"""How many of a group's detections are true, from that group's own verdicts. Other groups never narrow its interval."""

from dataclasses import dataclass

import numpy as np

from sonar_cls.results.counts.curves import Curves
from sonar_cls.results.counts.periods import numbered
from sonar_cls.results.counts.sampling import Design, design_of
from sonar_cls.results.counts.verdicts import ACCEPTED, REJECTED, UNJUDGED, UNSURE, Judged

_VERDICTS_PER_BAND, _MOST_BANDS = 30, 8
# By status: what a verdict counts as in an estimate.
WORTH = np.array([0.5, 1, 0, 0.5])
# In log likelihood. Verdicts that were not drawn at random seldom bunch so much by chance.
_EVIDENCE_FOR_GAPS = 5


@dataclass(frozen=True)
class Sample:
    """The random sample that some verdicts hold.

    Attributes:
        group: (n,) each detection's group, counted from 0.
        is_top: (n,) whether it lies in a run of judged detections from its group's best score down.
        drawn: The indices of the sample, less those in such runs. One that was skipped has no verdict.
        sizes: (groups,) how many verdicts each group's sample has.
        depth: (groups,) the turn of `design` that each was judged to.
    """

    group: np.ndarray
    is_top: np.ndarray
    drawn: np.ndarray
    sizes: np.ndarray
    depth: np.ndarray
    design: Design

    def stands_for(self, indices: np.ndarray) -> np.ndarray:
        """How many undrawn detections each of these stands for, or would if it had been drawn."""
        return self.design.stands_for(indices, self.depth[self.group[indices]])


@dataclass(frozen=True)
class Estimates:
    """`low` and `high` are (rows,). `chance` is (n,): what each detection adds to an estimate, or NaN."""

    low: np.ndarray
    high: np.ndarray
    chance: np.ndarray


def sample_in(judged: Judged, group: np.ndarray) -> Sample:
    """How far each group was judged in the order of the draw.

    That is where verdicts go from dense to sparse. A gap before it counts as unsure, and a verdict beyond it is known
    and no more. Stopping at the first gap would flatter a detector whose reviewer skips the poor finds.
    """
    design, rank, is_judged = design_of(judged.detections), judged.detections.rank, judged.status != UNJUDGED
    groups = int(group.max(initial=-1)) + 1
    best_unjudged = np.zeros(groups)
    np.maximum.at(best_unjudged, group, rank * ~is_judged)
    is_top, place = rank > best_unjudged[group], group + design.turn

    unjudged, candidates = np.sort(place[~is_judged]), np.flatnonzero(is_judged & ~is_top & ~judged.is_swayed)
    candidates = candidates[np.argsort(place[candidates])]
    own, passed = group[candidates], np.searchsorted(unjudged, place[candidates])
    verdicts = np.arange(len(own)) - np.searchsorted(own, own) + 1
    gaps, whole = passed - np.searchsorted(unjudged, own), np.bincount(group, ~is_top, groups)[own]
    every, reached = np.bincount(own, minlength=groups)[own], gaps + verdicts
    evidence = _fit(verdicts, reached) + _fit(every - verdicts, whole - reached) - _fit(every, whole)
    evidence = (evidence - _EVIDENCE_FOR_GAPS * (gaps > 0)) * (verdicts * whole > every * reached)
    best = np.lexsort((-evidence, own))[np.unique(own, return_index=True)[1]]
    best = best[evidence[best] > 0]

    depth, reach = np.zeros(groups), np.where(best_unjudged > 0, 0.0, np.inf)
    depth[own[best]] = design.turn[candidates[best]]
    reach[own[best]] = np.r_[unjudged, np.inf][passed[best]]
    drawn = np.flatnonzero((design.turn <= depth[group]) & ~is_top)
    sizes = np.bincount(group[is_judged & (place < reach[group])], minlength=groups)
    return Sample(group, is_top, drawn, sizes, depth, design)


def _fit(judged: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The log likelihood of so many being judged, at their own rate."""
    parts = np.stack([judged, size - judged])
    return np.asarray((parts * np.log(np.maximum(parts, 1) / np.maximum(size, 1))).sum(axis=0))


def estimates_of(judged: Judged, sample: Sample, row: np.ndarray, rows: int) -> Estimates:
    """`row` is (n,), and each row is made of whole groups."""
    status, day, rank = judged.status, judged.detections.day, judged.detections.rank
    # A score is likelier to be true on a day whose other scores are high, so the day's mean counts as much as its own.
    height = (rank + (np.bincount(day, rank) / np.bincount(day))[day]) / 2
    (band, bands), is_drawn = _bands(sample, height), np.zeros(len(status), bool)
    is_drawn[sample.drawn] = True
    is_rest = ~sample.is_top & ~is_drawn
    # A band that was judged whole, for whatever reason, needs no estimate.
    is_rest &= (np.bincount(band, is_rest & (status == UNJUDGED), bands) > 0)[band]
    has_curve = ((np.bincount(band, is_rest, bands) > 0) & (np.bincount(band, is_drawn, bands) > 0))[band]
    used, is_estimated = np.flatnonzero(has_curve & ~sample.is_top), has_curve & is_rest
    (kept, own), said = numbered(band[used]), status[has_curve & is_drawn]
    curves = Curves(own, height[used], sample.stands_for(used), is_drawn[used])
    row_of = np.zeros(len(kept), int)
    row_of[own] = row[used]

    def most(excluded: int) -> np.ndarray:
        """The upper limit of how many detections would not get that verdict."""
        may_be = status != excluded
        estimated = np.rint(curves.highest(said != excluded, row_of, rows))
        limit = estimated + np.bincount(row, (may_be | is_rest) & ~is_estimated, rows)
        other = np.bincount(row[status == ACCEPTED + REJECTED - excluded], minlength=rows)
        return np.clip(
            limit, other + np.bincount(row[status == UNSURE], minlength=rows), np.bincount(row, may_be, rows)
        )

    chance = np.where(is_rest, np.nan, WORTH[status])
    chance[is_estimated] = curves.shares(WORTH[said])
    low, high = np.bincount(row, minlength=rows) - most(ACCEPTED), most(REJECTED)
    return Estimates(low.astype(int), high.astype(int), chance)


def _bands(sample: Sample, height: np.ndarray) -> tuple[np.ndarray, int]:
    """Each detection's band of heights within its group, and how many there are. They share a group's sample evenly."""
    place = sample.group + height
    drawn = np.sort(place[sample.drawn])
    own = drawn.astype(int)
    size = np.bincount(own)[own]
    band = (np.arange(len(own)) - np.searchsorted(own, own)) * (size // _VERDICTS_PER_BAND).clip(1, _MOST_BANDS) // size
    is_cut = (np.diff(band) > 0) & (np.diff(drawn) > 0)
    cuts = np.sort(np.r_[np.arange(1, len(sample.sizes)), (drawn[1:] + drawn[:-1])[is_cut] / 2])
    return np.searchsorted(cuts, place), len(cuts) + 1
