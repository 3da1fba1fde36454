"""Which detections hit an annotated event, and which are false alarms."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from petl_methods.experiment.files import write_table

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.window_scores import Scores

Outcome = Literal["hit", "false alarm", "ignored", "missed"]

# The intersection over union that a hit must exceed, as in DCASE's bioacoustic task.
_OVERLAP = 0.3
# A point has no overlap to measure. It is put by hand, so it may be a little off; and clip classifiers flag up to 5 s.
_POINT_REACH_SECONDS, _LONGEST_ON_A_POINT_SECONDS = 0.25, 5.0
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Stretch:
    """The part of an annotated recording, from `start` to `end` seconds, that a detector has heard."""

    entry: Entry
    group: str
    start: float
    end: float
    detections: Sequence[Event]

    @cached_property
    def hours(self) -> float:
        """In which an alarm would be known to be false."""
        unknown = [each for each in self.entry.events or () if (each.status, each.label) == ("unknown", "")]
        return (self.end - self.start - _covered(self.start, self.end, unknown)) / 3600 * self.entry.is_reviewed


@dataclass(frozen=True, slots=True)
class Match:
    """A detection and what it turned out to be; or, if "missed", an event that nothing hit."""

    stretch: Stretch
    event: Event
    outcome: Outcome


def with_dead_time(entry: Entry, scores: Scores) -> Entry:
    """Marked as unknown, so that it adds no hours in which a detector would seem to make no mistake."""
    gaps = np.r_[0, scores.live.ravel(), scores.seconds].reshape(-1, 2).tolist()
    dead = (Event(start, end, "", status="unknown") for start, end in gaps if end > start)
    return replace(entry, events=(*(entry.events or ()), *dead))


def score_of(detection: Event) -> float:
    """A tool that gives no score is certain."""
    return 1.0 if detection.score is None else detection.score


def match(stretches: Sequence[Stretch], classes: Sequence[str]) -> list[Match]:
    """A detection can hit an event of its class that it fits, and an event is hit at most once.

    Detections are taken in order of score. Each takes the free event that it overlaps most, and an earlier one moves
    to another event if that makes room. So at every threshold there are as many hits as there can be. One that hits
    nothing is ignored if it lies on time that is marked unknown, or that nobody reviewed, unless its class was
    rejected there.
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
            candidates = _candidates(detections, events)
            hit_by = _most_hits(candidates)
            unknown = _lying_on(detections, marked["unknown", label] + marked["unknown", ""])
            rejected, hits = _lying_on(detections, marked["absent", label]), set(hit_by.values())
            for index, detection in enumerate(detections):
                is_heard = stretch.entry.is_reviewed or candidates[index]
                is_known = index in rejected or (is_heard and index not in unknown)
                outcome: Outcome = "hit" if index in hits else "false alarm" if is_known else "ignored"
                matches.append(Match(stretch, detection, outcome))
            matches += [Match(stretch, event, "missed") for index, event in enumerate(events) if index not in hit_by]
    return matches


def events_hit(hits: Sequence[Event], events: Sequence[Event]) -> list[tuple[Event, Event]]:
    """Detections of one class and recording, each with the event that `match` gave it."""
    hits = sorted(hits, key=_surest_first)
    return [(hits[hit], events[event]) for event, hit in _most_hits(_candidates(hits, events)).items()]


def write_matches(path: Path, matches: Sequence[Match]) -> None:
    """Every detection with what it turned out to be, and the events that none hit."""
    rows = (
        (each.stretch.entry.path, event.start, event.end, event.label, score, each.outcome, each.stretch.group)
        for each in sorted(matches, key=lambda each: (each.stretch.entry.name, each.event.start))
        for event, score in [(each.event, None if each.outcome == "missed" else each.event.score)]
    )
    write_table(path, ["path", "start", "end", "label", "score", "outcome", "group"], rows)


def _surest_first(detection: Event) -> tuple[float, float, float]:
    return -score_of(detection), detection.start, detection.end


def _shared(detection: Event, mark: Event) -> float:
    """In seconds; if they are apart, the negative of the gap."""
    return min(detection.end, mark.end) - max(detection.start, mark.start)


def _fits(detection: Event, mark: Event) -> bool:
    shared = _shared(detection, mark)
    if mark.start == mark.end or detection.start == detection.end:
        is_brief = detection.end - detection.start <= _LONGEST_ON_A_POINT_SECONDS + _ROUNDING
        return is_brief and -shared <= _POINT_REACH_SECONDS
    return shared / (max(detection.end, mark.end) - min(detection.start, mark.start)) > _OVERLAP + _ROUNDING


def _candidates(detections: Sequence[Event], events: Sequence[Event]) -> list[list[int]]:
    """For each detection, the events that it could hit, with the one that it overlaps most first."""
    found: list[list[int]] = [[] for _ in detections]
    for detection, event in _neighbours(detections, events):
        if _fits(detections[detection], events[event]):
            found[detection].append(event)
    for each, own in zip(detections, found, strict=True):
        if len(own) > 1:
            own.sort(key=lambda event: -_shared(each, events[event]))
    return found


def _lying_on(detections: Sequence[Event], marks: Sequence[Event]) -> set[int]:
    """The detections that fit a mark, or of which the marks cover as much as a hit's event must."""
    near = defaultdict(list)
    for detection, mark in _neighbours(detections, marks):
        near[detection].append(marks[mark])

    def lies_on(detection: Event, own: Sequence[Event]) -> bool:
        is_covered = _covered(detection.start, detection.end, own) > _OVERLAP * (detection.end - detection.start)
        return is_covered or any(_fits(detection, mark) for mark in own)

    return {index for index, own in near.items() if lies_on(detections[index], own)}


def _covered(start: float, end: float, marks: Sequence[Event]) -> float:
    """How many of the seconds from `start` to `end` are in any mark."""
    seconds = 0.0
    for mark in sorted(marks, key=lambda mark: mark.start):
        seconds += max(0.0, min(mark.end, end) - max(mark.start, start))
        start = max(start, mark.end)
    return seconds


def _neighbours(detections: Sequence[Event], marks: Sequence[Event]) -> Iterator[tuple[int, int]]:
    """The indices of each detection and mark that overlap or nearly do, in one sweep through time."""
    if not (detections and marks):
        return
    sides = detections, marks
    begun: list[list[int]] = [[], []]
    starts = sorted((each.start, side, index) for side in (0, 1) for index, each in enumerate(sides[side]))
    for start, side, index in starts:
        others = sides[1 - side]
        begun[1 - side] = [other for other in begun[1 - side] if start - others[other].end <= _POINT_REACH_SECONDS]
        yield from ((other, index) if side else (index, other) for other in begun[1 - side])
        begun[side].append(index)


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
