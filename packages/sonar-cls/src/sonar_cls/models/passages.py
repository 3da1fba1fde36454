"""From a classifier's segments to passages: one for each vessel, however its segments' answers flicker."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonar_cls.models.timeline import Timeline

# A segment that disagrees costs at most 1, so one stray never pays for a change and back, and two do.
_CHANGE_COST = 0.75
# Each side gives the other's class less than this where two sounds follow each other.
_RULED_OUT = 0.05
# In decibels: a lull between two vessels, a jump that no approach makes, and a rise that shows one to be there.
_LULL, _JUMP, _RISE = 6.0, 3.0, 1.5
# The unknown sound around a passage is at least this much less familiar, unless it is quieter.
_CLEARLY_STRANGER = 1.25
_NEARBY = 12  # segments


@dataclass(frozen=True)
class Passage:
    """Segments `first` to `last` of a timeline. `closest` is the loudest, or None if the levels are not known."""

    first: int
    last: int
    label: int
    score: float
    closest: int | None


def passages_of(timeline: Timeline, is_background: np.ndarray) -> Iterator[Passage]:
    """`is_background` (classes,) marks the classes that mean that nothing is there."""
    probabilities = np.nan_to_num(timeline.probabilities)
    is_there = timeline.is_known & ~is_background[probabilities.argmax(axis=1)]
    if not is_there.any():
        return
    window = float((timeline.ends - timeline.starts).max())
    overlap = max(1, round(window / np.median(np.diff(timeline.starts)))) if len(is_there) > 1 else 1
    evidence = probabilities * is_there[:, None] * ~is_background
    track = _Track(timeline.starts, timeline.ends, evidence, _smoothed(_filled(timeline.levels), 4 * overlap + 1))
    unfamiliarity = np.nan_to_num(timeline.unfamiliarity)
    for stretch in track.joined(track.stretches(_CHANGE_COST * overlap, window)):
        for part in track.between_lulls(stretch):
            if not len(there := part.start + np.flatnonzero(is_there[part])):
                continue
            if track.stands_out(span := slice(there[0], there[-1] + 1), unfamiliarity):
                # A vessel is heard best when it is near. Far off, all classes sound like the faintest.
                weights = 10 ** ((track.levels[there] - track.levels[there].max()) / 5)
                shares = np.average(evidence[there], axis=0, weights=weights)
                closest = int(span.start + track.loudest(span)) if np.isfinite(timeline.levels).any() else None
                yield Passage(int(there[0]), int(there[-1]), int(shares.argmax()), float(shares.max()), closest)


@dataclass(frozen=True)
class _Track:
    """`evidence` is each class's probability, or zeros where no vessel is heard. `levels` are free of brief sounds."""

    starts: np.ndarray
    ends: np.ndarray
    evidence: np.ndarray
    levels: np.ndarray

    def stretches(self, change_cost: float, longest_break: float) -> Iterator[slice]:
        """Those of one class, on the cheapest path through the classes and "nothing"."""
        best = self.evidence.max(axis=1, keepdims=True)
        costs = np.c_[1 - self.evidence / np.maximum(best, 1e-9), best > 0]
        totals, leaders, changes = np.zeros(costs.shape[1]), np.empty(len(costs), int), np.empty(costs.shape, bool)
        for step, cost in enumerate(costs):
            leaders[step] = totals.argmin()
            changes[step] = totals > (changed := totals[leaders[step]] + change_cost)
            totals = np.minimum(totals, changed) + cost
        path, state = np.empty(len(costs), int), totals.argmin()
        for step in reversed(range(len(costs))):
            path[step], state = state, leaders[step] if changes[step, state] else state
        edges = 1 + np.flatnonzero((np.diff(path) != 0) | (self.starts[1:] - self.ends[:-1] > longest_break))
        for first, end in zip([0, *edges], [*edges, len(path)], strict=True):
            if path[first] < self.evidence.shape[1] and best[first:end].any():
                yield slice(first, end)

    def joined(self, stretches: Iterator[slice]) -> list[slice]:
        joined: list[slice] = []
        for stretch in stretches:
            while joined and self._are_one(joined[-1], stretch):
                stretch = slice(joined.pop().start, stretch.stop)
            joined.append(stretch)
        return joined

    def _are_one(self, before: slice, after: slice) -> bool:
        gap = self.starts[after.start] - self.ends[before.stop - 1]
        lengths = [self.ends[each.stop - 1] - self.starts[each.start] for each in (before, after)]
        if gap > 2 * sum(lengths):
            return False
        earlier, later = ((total := self.evidence[each].sum(axis=0)) / total.sum() for each in (before, after))
        may_agree = max(earlier[later.argmax()], later[earlier.argmax()]) >= _RULED_OUT
        if may_agree and gap < min(lengths):
            return True
        # A vessel that is nearer or farther than any in training is unknown, or is taken for another. It is still
        # the same one while the level changes smoothly and stays above the sea's.
        between, reach = self.levels[before.stop - 1 : after.start + 1], after.stop - before.start
        sea = np.percentile(self.levels[max(0, before.start - reach) : after.stop + reach], 10)
        is_sloping = abs(np.median(self.levels[before]) - np.median(self.levels[after])) >= _RISE
        is_heard = between.min() >= sea + _RISE and np.abs(np.diff(between)).max() < _JUMP
        return bool(is_heard and (may_agree or is_sloping))

    def between_lulls(self, stretch: slice) -> Iterator[slice]:
        """One vessel can come before the last has gone. The lull need be only half as deep below the fainter one."""
        levels, pending = _smoothed(self.levels[stretch], _tenth(stretch)), [stretch]
        while pending:
            part = pending.pop()
            own = levels[part.start - stretch.start : part.stop - stretch.start]
            fainter, louder = np.sort([np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1]], axis=0)
            depths = np.minimum(louder - own, 2 * (fainter - own))
            if depths.max() < _LULL:
                yield part
            else:
                lull = part.start + int(depths.argmax())
                pending += [slice(lull, part.stop), slice(part.start, lull)]

    def stands_out(self, span: slice, unfamiliarity: np.ndarray) -> bool:
        """Background that is only just unknown is, by chance, just known for a few segments now and then."""
        length = span.stop - span.start
        near = slice(max(0, span.start - max(length, _NEARBY)), span.stop + max(length, _NEARBY))
        if (is_unknown := unfamiliarity[near] > 1).sum() <= length / 2:
            return True
        rise = self.levels[span.start + self.loudest(span)] - np.median(self.levels[near][is_unknown])
        # A few segments can be much more familiar by luck.
        least = (_CLEARLY_STRANGER + 1 / length) * np.median(unfamiliarity[span])
        return bool(rise >= _RISE or np.median(unfamiliarity[near][is_unknown]) >= least)

    def loudest(self, span: slice) -> int:
        return int(_around(self.levels[span], _tenth(span)).mean(axis=1).argmax())


def _tenth(span: slice) -> int:
    """An odd number of segments. At most two minutes' worth of the usual ones, since busy water is one long stretch."""
    return min((span.stop - span.start) // 10, 24) | 1


def _filled(levels: np.ndarray) -> np.ndarray:
    """A dropout is no lull."""
    places, is_known = np.arange(len(levels)), np.isfinite(levels)
    return np.interp(places, places[is_known], levels[is_known]) if is_known.any() else np.zeros(len(levels))


def _around(values: np.ndarray, width: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, width // 2, "edge"), width)


def _smoothed(values: np.ndarray, width: int) -> np.ndarray:
    return np.median(_around(values, width), axis=1)
