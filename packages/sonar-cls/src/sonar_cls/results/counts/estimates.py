"""How many of a group's detections are true, from that group's own verdicts. Other groups never narrow its interval."""

from dataclasses import dataclass

import numpy as np

from sonar_cls.results.counts.intervals import highest_sum
from sonar_cls.results.counts.sampling import design_of
from sonar_cls.results.counts.verdicts import ACCEPTED, REJECTED, UNJUDGED, UNSURE, Judged

_VERDICTS_PER_BAND, _MOST_BANDS = 12, 8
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
        stands_for: For each of those, how many undrawn detections.
        sizes: (groups,) how many verdicts each group's sample has.
    """

    group: np.ndarray
    is_top: np.ndarray
    drawn: np.ndarray
    stands_for: np.ndarray
    sizes: np.ndarray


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
    return Sample(group, is_top, drawn, design.stands_for(drawn, depth[group[drawn]]), sizes)


def _fit(judged: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The log likelihood of so many being judged, at their own rate."""
    parts = np.stack([judged, size - judged])
    return np.asarray((parts * np.log(np.maximum(parts, 1) / np.maximum(size, 1))).sum(axis=0))


def estimates_of(judged: Judged, sample: Sample, row: np.ndarray, rows: int) -> Estimates:
    """`row` is (n,), and each row is made of whole groups."""
    status, drawn = judged.status, sample.drawn
    band, bands = _bands(judged, sample)
    is_rest = ~sample.is_top
    is_rest[drawn] = False
    # A band that was judged whole, for whatever reason, needs no estimate.
    is_rest &= (np.bincount(band, is_rest & (status == UNJUDGED), bands) > 0)[band]
    rest, row_of = np.bincount(band, is_rest, bands), np.zeros(bands, int)
    row_of[band] = row

    def total(values: np.ndarray | int) -> np.ndarray:
        return np.bincount(band[drawn], sample.stands_for * values, bands)

    weight = total(1)
    is_sampled = (weight > 0) & (rest > 0)
    weight, sizes, own = weight[is_sampled], rest[is_sampled], row_of[is_sampled]
    trials = weight**2 / total(sample.stands_for)[is_sampled]
    # Each band spends a verdict on its own share, as a variance spends one on its mean.
    trials = np.maximum(trials - 1 + 1 / np.bincount(own)[own], 0.1)
    # What is left is itself only a draw from that share.
    trials = 1 / (1 / trials + 1 / sizes)

    def most(excluded: int) -> np.ndarray:
        """The upper limit of how many detections would not get that verdict."""
        may_be = status != excluded
        shares = (total(may_be[drawn])[is_sampled] / weight).clip(0, 1)
        limit = np.bincount(row, may_be & ~is_rest, rows) + np.bincount(row_of, rest * ~is_sampled, rows)
        limit += np.rint(highest_sum(own, sizes, shares, trials, rows))
        other = np.bincount(row[status == ACCEPTED + REJECTED - excluded], minlength=rows)
        return np.clip(
            limit, other + np.bincount(row[status == UNSURE], minlength=rows), np.bincount(row, may_be, rows)
        )

    with np.errstate(invalid="ignore"):
        chance = (total(WORTH[status[drawn]]) / total(1))[band]
    is_known = ~is_rest & (status != UNJUDGED)
    chance[is_known] = WORTH[status[is_known]]
    low, high = np.bincount(row, minlength=rows) - most(ACCEPTED), most(REJECTED)
    return Estimates(low.astype(int), high.astype(int), chance)


def _bands(judged: Judged, sample: Sample) -> tuple[np.ndarray, int]:
    """Each detection's band of scores within its group, and how many there are. They share a group's sample evenly.

    A score is likelier to be true on a day whose other scores are high, so the day's mean counts as much as its own.
    """
    day, rank = judged.detections.day, judged.detections.rank
    place = sample.group + (rank + (np.bincount(day, rank) / np.bincount(day))[day]) / 2
    drawn = np.sort(place[sample.drawn])
    own = drawn.astype(int)
    size = np.bincount(own)[own]
    band = (np.arange(len(own)) - np.searchsorted(own, own)) * (size // _VERDICTS_PER_BAND).clip(1, _MOST_BANDS) // size
    is_cut = (np.diff(band) > 0) & (np.diff(drawn) > 0)
    cuts = np.sort(np.r_[np.arange(1, len(sample.sizes)), (drawn[1:] + drawn[:-1])[is_cut] / 2])
    return np.searchsorted(cuts, place), len(cuts) + 1
