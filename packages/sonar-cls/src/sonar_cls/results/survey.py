"""What a survey found, as tables and as a summary."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonar_cls.models.decisions import Decisions
from sonar_cls.results.findings import Findings
from sonar_cls.results.presence import by_recorder, presence_of
from sonar_cls.results.repeats import mark_repeats
from sonar_cls.wording import counted, duration, some, time_after

EVENT_COLUMNS = ("path", "start", "end", "label", "score", "low_hz", "high_hz", "clock_time", "level_db")
FILE_COLUMNS = ("path", "recorder", "clock_time", "recorded_hours", "events", "error", "notes")
RECORD_VERSION = 1
_CLASSES_SHOWN = 24


class Survey:
    """The events that `detect` found. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        thresholds: The lowest score that was reported, by class.
        site_thresholds: By recorder and class, those that took its place.
        new_recorders: Those that the run did not learn from.
        warnings: Sentences on how far to trust the counts.
        record: How it was made, for the record of a count.
    """

    def __init__(self, recordings: Sequence[Findings], decisions: Decisions, thresholds: dict[str, float]) -> None:
        self._recordings, self._decisions, self._classes = recordings, decisions, list(decisions.shapes)
        self._presences = []
        for recorder, own in by_recorder(recordings).items():
            mark_repeats(own, decisions)
            self._presences.append(presence_of(recorder, own, len(self._classes)))
        self.thresholds: dict[str, float] = thresholds
        self.site_thresholds: dict[str, dict[str, float]] = {}
        self.new_recorders: list[str] = []
        self.warnings: list[str] = []
        self.record: dict[str, Any] = {}
        if self._presences and (untimed := [each.path.name for each in recordings if each.hours and not each.clock]):
            self.warnings.append(
                f"Presence leaves out {counted(len(untimed), 'file')} with no clock time: {some(untimed)}."
            )

    def __len__(self) -> int:
        return sum(len(each.counted) for each in self._recordings)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for each in self._recordings:
            for event in each.events(each.counted, self._decisions):
                time = time_after(each.clock, event.start)
                cells = (event.path, event.start, event.end, event.label, event.score, event.low, event.high, time)
                yield dict(zip(EVENT_COLUMNS, (*cells, event.level), strict=True))

    @property
    def failures(self) -> dict[Path, str]:
        """What went wrong with each file that could not be read, or whose annotations could not be written."""
        return {each.path: each.error for each in self._recordings if each.error}

    def files(self) -> Iterator[dict[str, Any]]:
        """A row for each file, with events or without."""
        for each in self._recordings:
            known = (str(each.path.absolute()), each.recorder, each.clock and each.clock.isoformat())
            found = (round(each.hours, 6), len(each.counted) if each.hours else None)
            yield dict(zip(FILE_COLUMNS, (*known, *found, each.error, " ".join(each.notes)), strict=True))

    def hours(self) -> Iterator[dict[str, Any]]:
        """A row for each recorder, hour and class. An hour that was not searched has none."""
        return (row for presence in self._presences for row in presence.hour_rows(self._classes))

    def days(self) -> Iterator[dict[str, Any]]:
        """A row for each recorder, day and class. A day that was not searched has none."""
        return (row for presence in self._presences for row in presence.day_rows(self._classes))

    def as_text(self) -> str:
        """How many events each class has, how often they come, and when most of them did."""
        from petl_methods.experiment.reports import ReportTable  # An exported runner does without it.

        searched = [each for each in self._recordings if each.hours]
        if not searched:
            return "No recording could be searched."
        hours, labels = np.zeros(len(self._classes)), np.concatenate([each.counted["label"] for each in searched])
        total = sum(each.hours for each in searched if not each.clock)
        total += sum(presence.recorded.max(axis=1).sum() for presence in self._presences) / 3600
        for each in (each for each in searched if not each.clock):
            hours[np.delete(np.arange(len(hours)), list(each.out_of_band))] += each.hours
        hours += sum(presence.recorded.sum(axis=0) for presence in self._presences) / 3600
        ranked = sorted(enumerate(np.bincount(labels, minlength=len(hours)).tolist()), key=lambda pair: -pair[1])
        rows = []
        for index, count in ranked[:_CLASSES_SHOWN]:
            label, busiest = self._classes[index], self._busiest(index) if count else ["", ""]
            # A file that is too slow for a class adds no hours, so its events are no part of the rate.
            timed = count - sum(int((e.counted["label"] == index).sum()) for e in searched if index in e.out_of_band)
            rate = f"{timed / hours[index]:,.1f}" if hours[index] else "not searched"
            is_own = any(label in own for own in self.site_thresholds.values())
            threshold = "by recorder" if is_own else f"{self.thresholds[label]:.3f}"
            rows.append([some([label]), threshold, f"{count:,}", rate, *busiest])
        columns = ["Class", "threshold", "detections", "per hour"]
        columns += ["busiest hour", "busiest day"] if self._presences else ["busiest recording"]
        recorders = [presence.recorder or "unnamed" for presence in self._presences]
        source = f", from {counted(len(recorders), 'recorder')} ({some(recorders, 6)})" * (len(recorders) > 1)
        audio = f"{duration(total)} of audio, in {counted(len(searched), 'recording')}{source}"
        table = ReportTable(columns, [row[: len(columns)] for row in rows])
        lines = [f"Made {counted(len(self), 'detection')} in {audio}.", "", table.as_text()]
        if rest := ranked[_CLASSES_SHOWN:]:
            lines.append(f"and {counted(sum(count for _, count in rest), 'detection')} of {len(rest):,} more classes")
        return "\n".join(lines)

    def _busiest(self, index: int) -> list[str]:
        if not self._presences:
            counts = [int((each.counted["label"] == index).sum()) for each in self._recordings]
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
