"""Events by hour and by day, beside how much of each was recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Any

import numpy as np

from sonar_cls.results.findings import EPOCH, Findings
from sonar_cls.results.repeats import CLOCK_STEP
from sonar_cls.spans import covered, union

HOUR_COLUMNS = ("recorder", "hour", "label", "events", "present_seconds", "recorded_hours", "events_per_hour")
DAY_COLUMNS = ("recorder", "day", "label", "events", "hours_with_events", "recorded_hours", "events_per_hour")
_HOUR = 3600
Zoned = tuple[str, tzinfo | None]


@dataclass(frozen=True)
class Presence:
    """One recorder's hours that had any signal, on its own clock.

    Attributes:
        recorder: Its name, with its zone if its files do not all have the same one.
        zone: As its files state it, or None.
        hours: (hours,) counted from `EPOCH`, in order.
        recorded: (hours, classes) seconds with a signal that could hold the class.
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
        for time, *by_class in zip(times, *arrays, strict=True):
            for label, seconds, count, extent in zip(classes, *(each.tolist() for each in by_class), strict=True):
                if seconds or count:
                    rate = round(count * _HOUR / seconds, 3) if seconds else None
                    cells = (self.recorder, time, label, count, extent, round(seconds / _HOUR, 6), rate)
                    yield dict(zip(columns, cells, strict=True))


def by_recorder(recordings: Iterable[Findings]) -> dict[str, list[Findings]]:
    """Those with a clock and a signal, in order of time. Times in different zones are never mixed."""
    files: dict[Zoned, list[Findings]] = defaultdict(list)
    for each in recordings:
        if each.clock and len(each.live):
            files[each.recorder, each.clock.tzinfo].append(each)
    return {name: sorted(files[pair], key=lambda each: each.began) for pair, name in zoned_names(files).items()}


def zoned_names(pairs: Iterable[Zoned]) -> dict[Zoned, str]:
    """In order of recorder. One whose files have several zones gets a name for each."""
    distinct = sorted(dict.fromkeys(pairs), key=lambda pair: pair[0])
    zones = Counter(recorder for recorder, _ in distinct)
    return {(own, zone): f"{own} ({zone or 'no zone'})".strip() if zones[own] > 1 else own for own, zone in distinct}


def presence_of(recorder: str, recordings: Sequence[Findings], classes: int) -> Presence:
    """Of one recorder. Time that several files share counts once."""
    live = [np.minimum(each.began + each.live, _ended(each)) for each in recordings]
    firsts, lasts = (np.vstack(live) - [0, 1e-3]).T // _HOUR
    hours = np.unique(np.concatenate([np.arange(a, b + 1) for a, b in set(zip(firsts, lasts, strict=True))])).astype(
        int
    )

    def by_hour(spans: Iterable[np.ndarray]) -> np.ndarray:
        return covered(union(np.vstack([np.empty((0, 2)), *spans])), _HOUR * hours, _HOUR * (hours + 1)).round(5)

    by_band: dict[tuple[int, ...], list[np.ndarray]] = defaultdict(list)
    for each, spans in zip(recordings, live, strict=True):
        by_band[each.out_of_band].append(spans)

    @cache
    def effort(bands: tuple[tuple[int, ...], ...]) -> np.ndarray:
        return by_hour(spans for band in bands for spans in by_band[band])

    labels = np.concatenate([each.counted["label"] for each in recordings])
    times = np.vstack([each.began + np.c_[each.counted["start"], each.counted["end"]] for each in recordings])
    began = np.concatenate([np.minimum(each.began + each.counted["start"], _ended(each) - 1e-3) for each in recordings])
    events = np.zeros((len(hours), classes), int)
    np.add.at(events, (np.searchsorted(hours, began // _HOUR).clip(max=len(hours) - 1), labels), 1)
    recorded = [effort(tuple(band for band in by_band if label not in band)) for label in range(classes)]
    present = [by_hour([times[labels == label]]) for label in range(classes)]
    zone = recordings[0].clock and recordings[0].clock.tzinfo
    return Presence(recorder, zone or None, hours, np.stack(recorded, axis=1), events, np.stack(present, axis=1))


def _ended(recording: Findings) -> float:
    """A file that seems to run a moment past the hour adds no hour."""
    end = recording.began + recording.seconds
    return end - end % _HOUR if end % _HOUR < CLOCK_STEP < recording.seconds else end
