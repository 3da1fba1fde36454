"""Counting each call once, where it runs over the join of two files or lies in audio that two of them share."""

from collections.abc import Sequence

import numpy as np

from sonar_cls.models.decisions import Decisions
from sonar_cls.results.findings import Findings

# Names give times to the second, so consecutive files can seem to overlap, or to be apart, by this.
CLOCK_STEP = 1.0


def mark_repeats(recordings: Sequence[Findings], decisions: Decisions) -> None:
    """`recordings` are one recorder's, in order of time."""
    earlier: list[Findings] = []
    # By class: the last file's final event, if it reached that file's end, as its first file and its place there.
    open_events: dict[int, tuple[Findings, int]] = {}
    for each in recordings:
        earlier = [other for other in earlier if other.began + other.seconds >= each.began - CLOCK_STEP]
        for other in earlier:
            if other.began + other.seconds > each.began + CLOCK_STEP:
                _mark_shared(other, each, CLOCK_STEP + decisions.hop)
        follows = bool(earlier) and earlier[-1].began + earlier[-1].seconds <= each.began + CLOCK_STEP
        follows = follows and earlier[-1].began + earlier[-1].seconds >= each.began - CLOCK_STEP
        open_events = _join(each, open_events if follows else {}, decisions)
        earlier.append(each)


def _join(
    each: Findings, open_events: dict[int, tuple[Findings, int]], decisions: Decisions
) -> dict[int, tuple[Findings, int]]:
    """Joins its first events to those that are open, and returns those that are open at its end."""
    events, shapes, still_open = each.packed, list(decisions.shapes.values()), {}
    for label in np.unique(events["label"]).tolist():
        # A call that the edge cuts is placed in the middle of the outermost windows, the last of which may fall short.
        slack = max(0.0, decisions.window - shapes[label].seconds) / 2 + decisions.hop
        first, last = np.flatnonzero(events["label"] == label)[[0, -1]].tolist()
        origin = each, last
        if label in open_events and events["start"][first] <= slack:
            owner, place = open_events[label]
            owner.packed["end"][place] = round(each.began - owner.began + events["end"][first], 6)
            owner.packed["score"][place] = max(owner.packed["score"][place], events["score"][first])
            events["is_repeat"][first] = True
            origin = (owner, place) if first == last else origin
        if events["end"][last] >= each.seconds - slack - decisions.hop:
            still_open[label] = origin
    return still_open


def _mark_shared(earlier: Findings, later: Findings, tolerance: float) -> None:
    """Each event of the earlier file stands for at most one of the later's."""
    offset = later.began - earlier.began
    for label in np.unique(later.packed["label"]):
        theirs = earlier.packed["start"][earlier.packed["label"] == label] - offset
        place = 0
        for index in np.flatnonzero(later.packed["label"] == label):
            start = later.packed["start"][index]
            place = max(place, int(np.searchsorted(theirs, start - tolerance)))
            if place < len(theirs) and theirs[place] <= start + tolerance and start < earlier.seconds - offset:
                later.packed["is_repeat"][index] = True
                place += 1
