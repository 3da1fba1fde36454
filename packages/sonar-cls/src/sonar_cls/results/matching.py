"""Which detections hit an annotated event, and which are false alarms."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry

Outcome = Literal["hit", "false alarm", "ignored", "missed"]


@dataclass(frozen=True)
class Stretch:
    """The part of an annotated recording, from `start` to `end` seconds, that a detector has heard."""

    entry: Entry
    group: str
    start: float
    end: float
    detections: Sequence[Event]

    @property
    def hours(self) -> float:
        """In which an alarm would be known to be false."""
        return (self.end - self.start) / 3600 if self.entry.is_reviewed else 0.0


@dataclass(frozen=True)
class Match:
    """A detection and what it turned out to be; or, if "missed", an event that nothing hit."""

    stretch: Stretch
    event: Event
    outcome: Outcome


def score_of(detection: Event) -> float:
    """A tool that gives no score is certain."""
    return 1.0 if detection.score is None else detection.score


def match(stretches: Sequence[Stretch], classes: Sequence[str]) -> list[Match]:
    """A detection can hit an event of its class that it overlaps, and an event is hit at most once.

    Detections are taken in order of score, and an earlier one moves to another event if that makes room. So at every
    threshold there are as many hits as there can be. One that hits nothing is ignored if it overlaps time that is
    marked unknown, or time that nobody reviewed, unless its class was rejected there.
    """
    matches = []
    for stretch in stretches:
        marked, found = defaultdict(list), defaultdict(list)
        for event in stretch.entry.events or ():
            # One that is centred on the border of two stretches belongs to the earlier.
            centre = (event.start + event.end) / 2
            is_inside = stretch.start < centre <= stretch.end or centre == stretch.start == stretch.entry.start
            status = event.status if is_inside or event.status == "absent" else "unknown"
            marked[status, event.label].append(event)
        for detection in stretch.detections:
            found[detection.label].append(detection)
        for label in classes:
            detections = sorted(found[label], key=_surest_first)
            events = marked["present", label]
            candidates = _overlapped(detections, events)
            hit_by = _most_hits(candidates)
            unknown = _overlapped(detections, marked["unknown", label] + marked["unknown", ""])
            rejected, hits = _overlapped(detections, marked["absent", label]), set(hit_by.values())
            for index, detection in enumerate(detections):
                is_known = rejected[index] or (not unknown[index] and (stretch.entry.is_reviewed or candidates[index]))
                outcome: Outcome = "hit" if index in hits else "false alarm" if is_known else "ignored"
                matches.append(Match(stretch, detection, outcome))
            matches += [Match(stretch, event, "missed") for index, event in enumerate(events) if index not in hit_by]
    return matches


def events_hit(hits: Sequence[Event], events: Sequence[Event]) -> list[tuple[Event, Event]]:
    """Detections of one class and recording, each with the event that `match` gave it."""
    hits = sorted(hits, key=_surest_first)
    return [(hits[hit], events[event]) for event, hit in _most_hits(_overlapped(hits, events)).items()]


def _surest_first(detection: Event) -> tuple[float, float]:
    return -score_of(detection), detection.start


def _overlapped(detections: Sequence[Event], events: Sequence[Event]) -> list[list[int]]:
    """For each detection, the events that it overlaps. Touching counts only for a point."""
    if not events:
        return [[] for _ in detections]
    order = np.argsort([event.start for event in events], kind="stable")
    starts, ends = (np.array([getattr(events[index], name) for index in order]) for name in ("start", "end"))
    latest_end, found = np.maximum.accumulate(ends), []
    for detection in detections:
        near = slice(np.searchsorted(latest_end, detection.start), np.searchsorted(starts, detection.end, "right"))
        shared = np.minimum(ends[near], detection.end) - np.maximum(starts[near], detection.start)
        has_point = (ends[near] == starts[near]) | (detection.start == detection.end)
        found.append(order[near][(shared > 0) | ((shared == 0) & has_point)].tolist())
    return found


def _most_hits(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """The detection that hits each event, by augmenting paths."""
    hit_by: dict[int, int] = {}
    event_of: dict[int, int] = {}
    full: set[int] = set()  # Events from which a search has failed, and so always will.
    for detection in range(len(candidates)):
        reached_from: dict[int, int] = {}
        queue, free = deque([detection]), None
        while queue and free is None:
            for event in candidates[current := queue.popleft()]:
                if event not in reached_from and event not in full:
                    reached_from[event] = current
                    if event not in hit_by:
                        free = event
                        break
                    queue.append(hit_by[event])
        if free is None:
            full.update(reached_from)
        while free is not None:
            mover = hit_by[free] = reached_from[free]
            event_of[mover], free = free, event_of.get(mover)
    return hit_by
