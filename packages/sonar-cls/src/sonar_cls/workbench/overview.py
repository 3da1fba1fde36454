"""Effort, detections and what has been heard: for each recorder's day, and for each recording."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from petl_methods import InputError

from sonar_cls.results.findings import EPOCH
from sonar_cls.spans import covered, union
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.catalogue import Recording

_DAY = 86_400
_ROWS = 50
# A file that seems to run this many seconds past midnight adds no day.
_SLACK = 1.0


def cells_of(bench: Bench, label: str) -> list[dict[str, Any]]:
    """`seconds` is the effort: the time with a signal if a model has searched it, and else all that was recorded."""
    cells: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for recording in (each for each in bench.recordings.values() if not each.error):
        for day, start, end in _days_of(recording):
            cells[recording.recorder, day].update(_facts(bench, recording, label, start, end))
    blank = {"seconds": 0, "heard": 0, "calls": 0, "detections": None}
    return [{"recorder": recorder, "day": day, **blank, **facts} for (recorder, day), facts in cells.items()]


def listing_of(bench: Bench, cell: str, name: str, label: str, page: int) -> dict[str, Any]:
    """One page of the recordings that have `name` in theirs. `cell` is a day and a recorder, with a space between."""
    day, _, recorder = cell.partition(" ")
    own = [each for each in bench.recordings.values() if name.casefold() in each.name.casefold()]
    if cell:
        own = [each for each in own if each.recorder == recorder and any(day == its for its, *_ in _days_of(each))]
    rows = [
        {"id": each.id, "name": each.title, "recorder": each.recorder, "clock": each.time_at(0), "error": each.error}
        | {"heard": 0, "calls": 0, "detections": None}
        | _facts(bench, each, label, 0, np.inf)
        | {"seconds": each.seconds}
        for each in sorted(own, key=lambda each: not each.error)[page * _ROWS : (page + 1) * _ROWS]
    ]
    return {"recordings": rows, "pages": -(-len(own) // _ROWS)}


def moment_at(bench: Bench, recorder: str, time: datetime) -> dict[str, float]:
    """The recording that holds a time on a recorder's own clock, and how far into it that is."""
    own = (each for each in bench.recordings.values() if each.recorder == recorder and not each.error)
    offsets = {each: (time.replace(tzinfo=None) - _began(each)).total_seconds() for each in own if each.clock}
    if not offsets:
        raise InputError("That recorder has no recording with a clock time.")
    nearest = min(offsets, key=lambda each: max(-offsets[each], offsets[each] - each.seconds + 1e-3))
    if not 0 <= offsets[nearest] < nearest.seconds:
        raise InputError(f"Nothing was recorded then. The nearest recording begins at {_began(nearest):%Y-%m-%d %X}.")
    return {"id": nearest.id, "start": offsets[nearest]}


def _began(recording: Recording) -> datetime:
    return (recording.clock or EPOCH).replace(tzinfo=None)


def _days_of(recording: Recording) -> Iterator[tuple[str, float, float]]:
    """Each with where it starts and ends in the recording. The last goes on for ever."""
    if not recording.clock:
        yield "", 0, np.inf
        return
    began = _began(recording)
    since_midnight = (began - EPOCH).total_seconds() % _DAY
    last = int((since_midnight + max(0, recording.seconds - _SLACK)) // _DAY)
    for day in range(last + 1):
        end = np.inf if day == last else (day + 1) * _DAY - since_midnight
        yield (began.date() + timedelta(day)).isoformat(), max(0, day * _DAY - since_midnight), end


def _facts(bench: Bench, recording: Recording, label: str, start: float, end: float) -> dict[str, Any]:
    facts: dict[str, Any] = {"seconds": min(end, recording.seconds) - start}
    if heard := bench.marks.heard(recording.id):
        facts["heard"] = float(covered(union(np.array(heard)), np.array(start), np.array(min(end, recording.seconds))))
    calls = (event for event in bench.marks.events(recording.id) if event.status == "present")
    facts["calls"] = sum(start <= event.start < end and label in ("", event.label) for event in calls)
    if bench.model and recording.id in (finds := bench.finds).searched and recording.seconds:
        facts["seconds"] *= 3600 * finds.searched[recording.id] / recording.seconds
        found = finds.found_in(recording.id)
        found = found[(found["start"] >= start) & (found["start"] < end)] if start or end < np.inf else found
        if not label or label in finds.classes:
            facts["detections"] = int((found["label"] == finds.classes.index(label)).sum()) if label else len(found)
    return facts
