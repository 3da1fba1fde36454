"""What a survey found, as tables and as a summary."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods.experiment.reports import ReportTable

from sonar_cls.models.decisions import Decisions
from sonar_cls.results.findings import Findings
from sonar_cls.results.presence import presence_of
from sonar_cls.wording import counted, duration, some

EVENT_COLUMNS = ("path", "start", "end", "label", "score", "low_hz", "high_hz", "clock_time")
FILE_COLUMNS = ("path", "recorder", "clock_time", "recorded_hours", "events", "error", "notes")
_CLASSES_SHOWN = 24


class Survey:
    """The events that `detect` found. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        thresholds: The lowest score that was reported, by class.
        warnings: Sentences on how far to trust the counts.
    """

    def __init__(self, recordings: Sequence[Findings], decisions: Decisions, thresholds: dict[str, float]) -> None:
        self._recordings, self._decisions, self._classes = recordings, decisions, list(decisions.shapes)
        self._presences, warnings = presence_of(recordings, len(self._classes))
        self.thresholds: dict[str, float] = thresholds
        self.warnings: list[str] = warnings

    def __len__(self) -> int:
        return sum(len(each.packed) for each in self._recordings)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for each in self._recordings:
            for event in each.events(self._decisions):
                time = each.clock and (each.clock + timedelta(seconds=event.start)).isoformat(timespec="milliseconds")
                cells = (event.path, event.start, event.end, event.label, event.score, event.low, event.high, time)
                yield dict(zip(EVENT_COLUMNS, cells, strict=True))

    @property
    def failures(self) -> dict[Path, str]:
        """What went wrong with each file that could not be read, or whose annotations could not be written."""
        return {each.path: each.error for each in self._recordings if each.error}

    def files(self) -> Iterator[dict[str, Any]]:
        """A row for each file, with events or without."""
        for each in self._recordings:
            known = (str(each.path.absolute()), each.recorder, each.clock and each.clock.isoformat())
            found = (round(each.seconds / 3600, 6), len(each.packed) if each.seconds else None)
            yield dict(zip(FILE_COLUMNS, (*known, *found, each.error, " ".join(each.notes)), strict=True))

    def hours(self) -> Iterator[dict[str, Any]]:
        """A row for each recorder, hour and class. An hour that was not recorded has none."""
        return (row for presence in self._presences for row in presence.hour_rows(self._classes))

    def days(self) -> Iterator[dict[str, Any]]:
        """A row for each recorder, day and class. A day that was not recorded has none."""
        return (row for presence in self._presences for row in presence.day_rows(self._classes))

    def as_text(self) -> str:
        """How many events each class has, how often they come, and when most of them did."""
        searched = [each for each in self._recordings if each.seconds]
        if not searched:
            return "No file could be searched."
        hours = sum(each.seconds for each in searched) / 3600
        counts = sum(np.bincount(each.packed["label"], minlength=len(self._classes)) for each in searched)
        ranked = sorted(enumerate(np.asarray(counts).tolist()), key=lambda pair: -pair[1])
        rows = []
        for index, count in ranked[:_CLASSES_SHOWN]:
            label, busiest = self._classes[index], self._busiest(index) if count else ["", ""]
            rows.append(
                [some([label]), f"{self.thresholds[label]:.3f}", f"{count:,}", f"{count / hours:,.1f}", *busiest]
            )
        columns = ["Class", "threshold", "events", "per hour"]
        columns += ["busiest hour", "busiest day"] if self._presences else ["busiest file"]
        recorders = [presence.recorder or "unnamed" for presence in self._presences]
        source = f", from {counted(len(recorders), 'recorder')} ({some(recorders, 6)})" * (len(recorders) > 1)
        audio = f"{duration(hours)} of audio, in {counted(len(searched), 'file')}{source}"
        table = ReportTable(columns, [row[: len(columns)] for row in rows])
        lines = [f"{counted(len(self), 'event')} in {audio}.", "", table.as_text()]
        if rest := ranked[_CLASSES_SHOWN:]:
            lines.append(f"and {counted(sum(count for _, count in rest), 'event')} of {len(rest):,} more classes")
        return "\n".join(lines)

    def _busiest(self, index: int) -> list[str]:
        if not self._presences:
            counts = [int((each.packed["label"] == index).sum()) for each in self._recordings]
            return [f"{some([self._recordings[int(np.argmax(counts))].path.name])} ({max(counts):,})"]
        hours, days = [], []
        for presence in self._presences:
            where = f", {some([presence.recorder])}" * (len(self._presences) > 1 and bool(presence.recorder))
            hourly = presence.events[:, index]
            dates, daily = presence.by_day(hourly)
            hour, day = int(presence.hours[hourly.argmax()]), int(24 * dates[daily.argmax()])
            hours.append((int(hourly.max()), f"{presence.time_of(hour):%Y-%m-%d %H:%M}{where}"))
            days.append((int(daily.max()), f"{presence.time_of(day):%Y-%m-%d}{where}"))
        return [f"{when} ({count:,})" if count else "" for count, when in (max(hours), max(days))]
