"""Marks that are of one sound: on several channels, or in a table and in a review."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonar_cls.data.corpora.event import Event


def same_sounds(marks: Sequence[Event], others: Sequence[Event]) -> list[tuple[Event, list[int]]]:
    """Each mark with the others that are the same sound: they share more than half of the shorter one."""
    starts, ends = np.array([each.start for each in others]), np.array([each.end for each in others])
    pairs = []
    for each in marks:
        shared = np.minimum(ends, each.end) - np.maximum(starts, each.start)
        shorter = np.minimum(ends - starts, each.end - each.start)
        pairs.append((each, np.flatnonzero((shared > shorter / 2) | (shared == shorter)).tolist()))
    return pairs


def on_channel(events: Sequence[Event], channel: int | None) -> list[Event]:
    """What is marked on one channel, or with None in their mix: there a call that is marked on several is one event."""
    if channel is not None:
        return [event for event in events if event.channel in (None, channel)]
    kinds: dict[object, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, event in enumerate(events):
        if event.channel is not None:
            kinds[event.path, event.label, event.status][event.channel].append(index)
    joined = dict(enumerate(events))
    for by_channel in kinds.values():
        calls, *later = (by_channel[each] for each in sorted(by_channel))
        for indices in later:
            earlier, taken = [joined[index] for index in calls], set[int]()
            for index, (mark, same) in zip(indices, same_sounds([events[i] for i in indices], earlier), strict=True):
                # One mark of each channel to a call, so that calls which overlap each other stay apart.
                free = [(abs(earlier[place].start - mark.start), place) for place in same if place not in taken]
                if free:
                    taken.add(place := min(free)[1])
                    joined[calls[place]] = _around(earlier[place], joined.pop(index))
                else:
                    calls.append(index)
    return list(joined.values())


def _around(one: Event, other: Event) -> Event:
    lows, highs, scores = ({getattr(one, name), getattr(other, name)} - {None} for name in ("low", "high", "score"))
    start, end = min(one.start, other.start), max(one.end, other.end)
    low, high, score = min(lows, default=None), max(highs, default=None), max(scores, default=None)
    return replace(one, start=start, end=end, low=low, high=high, score=score, channel=None)
