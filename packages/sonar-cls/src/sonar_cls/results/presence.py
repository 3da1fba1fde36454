"""Events by hour and by day, beside how much of each was recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from sonar_cls.results.findings import Findings
from sonar_cls.wording import counted, some

HOUR_COLUMNS = ("recorder", "hour", "label", "events", "present_seconds", "recorded_hours", "events_per_hour")
DAY_COLUMNS = ("recorder", "day", "label", "events", "hours_with_events", "recorded_hours", "events_per_hour")
EPOCH = datetime(1970, 1, 1)
_HOUR = 3600
# Names give times to the second, so consecutive files can seem to overlap, or to reach into the next hour, by this.
_CLOCK_STEP = 1.0


@dataclass(frozen=True)
class Presence:
    """One recorder's hours that were recorded at all, on its own clock.

    Attributes:
        recorder: Its name, with its zone if its files do not all have the same one.
        zone: As its files state it, or None.
        hours: (hours,) counted from `EPOCH`, in order.
        recorded: (hours,) seconds.
        events: (hours, classes) how many began.
        present: (hours, classes) seconds that events covered.
    """

    recorder: str
    zone: tzinfo | None
    hours: np.ndarray
    recorded: np.ndarray
    events: np.ndarray
    present: np.ndarray

    def time_of(self, hour: int) -> datetime:
        return (EPOCH + timedelta(hours=hour)).replace(tzinfo=self.zone)

    def by_day(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each day, counted from `EPOCH`, and the sum of its hours' values."""
        days, firsts = np.unique(self.hours // 24, return_index=True)
        return days, np.add.reduceat(values, firsts)

    def hour_rows(self, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
        times = (self.time_of(hour).isoformat() for hour in self.hours.tolist())
        return self._rows(HOUR_COLUMNS, classes, times, self.recorded, self.events, self.present.round(3))

    def day_rows(self, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
        (days, recorded), (_, events) = self.by_day(self.recorded), self.by_day(self.events)
        _, positive = self.by_day(((self.present > 0) | (self.events > 0)).astype(int))
        dates = (self.time_of(24 * day).date().isoformat() for day in days.tolist())
        return self._rows(DAY_COLUMNS, classes, dates, recorded, events, positive)

    def _rows(
        self, columns: Sequence[str], classes: Sequence[str], times: Iterator[str], *arrays: np.ndarray
    ) -> Iterator[dict[str, Any]]:
        for time, seconds, counts, extents in zip(times, *arrays, strict=True):
            hours = float(seconds) / _HOUR
            for label, count, extent in zip(classes, counts.tolist(), extents.tolist(), strict=True):
                cells = (self.recorder, time, label, count, extent, round(hours, 6), round(count / hours, 3))
                yield dict(zip(columns, cells, strict=True))


def presence_of(recordings: Sequence[Findings], classes: int) -> tuple[list[Presence], list[str]]:
    """Each recorder's presence, and sentences on what it leaves out."""
    by_clock: dict[str, dict[tzinfo | None, list[Findings]]] = defaultdict(lambda: defaultdict(list))
    for each in recordings:
        if each.clock and each.seconds:
            by_clock[each.recorder][each.clock.tzinfo].append(each)
    presences, overlapping, mixed = [], list[str](), []
    for recorder, zones in sorted(by_clock.items()):
        mixed += [recorder or "the recorder"] * (len(zones) > 1)
        for zone, own in zones.items():
            name = f"{recorder} ({zone or 'no zone'})".strip() if len(zones) > 1 else recorder
            presences.append(_tallied(name, zone, own, classes, overlapping))
    notes = []
    if presences and (untimed := [each.path.name for each in recordings if each.seconds and not each.clock]):
        notes.append(f"Presence leaves out {counted(len(untimed), 'file')} with no clock time: {some(untimed)}.")
    if overlapping:
        notes.append(
            f"Presence counts once the time that {counted(len(overlapping), 'file')} shared with an earlier one: "
            f"{some(overlapping)}. If they are another recorder's, tell them apart with `group_by`."
        )
    if mixed:
        notes.append(f"The files of {some(mixed)} do not all state the same time zone. Each zone is counted apart.")
    return presences, notes


def _tallied(
    recorder: str, zone: tzinfo | None, recordings: Sequence[Findings], classes: int, overlapping: list[str]
) -> Presence:
    recorded: dict[int, float] = defaultdict(float)
    events: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(classes, int))
    present: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(classes))
    covered, counted_to = -np.inf, np.full(classes, -np.inf)
    for each in sorted(recordings, key=_began):
        began = _began(each)
        first, last = began, began + each.seconds
        if covered > began + _CLOCK_STEP:
            overlapping.append(each.path.name)
            first = covered
        elif 0 < last % _HOUR < _CLOCK_STEP < each.seconds:
            last -= last % _HOUR
        for hour, seconds in _by_hour(first, last):
            recorded[hour] += seconds
        for start, end, _, label in each.packed.tolist():
            if first <= began + start < began + each.seconds:
                events[int(min(began + start, last - 1e-3) // _HOUR)][label] += 1
            for hour, seconds in _by_hour(max(began + start, first, counted_to[label]), min(began + end, last)):
                present[hour][label] += seconds
            if began + end > first:
                counted_to[label] = max(counted_to[label], began + end)
        covered = max(covered, last)
    hours = sorted(recorded)
    columns = (np.array([column[hour] for hour in hours]) for column in (recorded, events, present))
    return Presence(recorder, zone, np.array(hours), *columns)


def _began(recording: Findings) -> float:
    assert recording.clock is not None
    return (recording.clock.replace(tzinfo=None) - EPOCH).total_seconds()


def _by_hour(start: float, end: float) -> Iterator[tuple[int, float]]:
    """Each hour that the span reaches into, with its seconds there."""
    while start < end:
        hour = int(start // _HOUR)
        stop = min(end, (hour + 1) * _HOUR)
        yield hour, stop - start
        start = stop
