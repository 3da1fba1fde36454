"""What a classifier heard in many files, as tables."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sonar_cls.models.timeline import Timeline
from sonar_cls.results.findings import Findings
from sonar_cls.results.passages import Passages
from sonar_cls.wording import counted, duration, some

FILE_COLUMNS = (
    *("path", "predicted", "probability", "segments", "best_guess", "unknown_segments"),
    *("recorder", "clock_time", "recorded_hours", "events", "error", "notes"),
)


class Timelines:
    """What `predict` heard. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        timelines: Of each file that could be read, in order.
        notes: Sentences on what was repaired in each file, or is lacking from it.
    """

    def __init__(
        self, recordings: Sequence[Findings], timelines: Mapping[Path, Timeline], classes: Sequence[str], corpus: str
    ) -> None:
        self._recordings, self._by_path, self._classes = recordings, timelines, classes
        self._passages = Passages(recordings, timelines, classes, corpus)
        self.timelines: Sequence[Timeline] = [timelines[each.path] for each in recordings if each.path in timelines]
        self.notes: Mapping[Path, Sequence[str]] = {each.path: each.notes for each in recordings if each.seconds}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return ({name: _rounded(cell) for name, cell in row.items()} for each in self.timelines for row in each)

    @property
    def failures(self) -> dict[Path, str]:
        """What went wrong with each file that could not be read, or whose annotations could not be written."""
        return {each.path: each.error for each in self._recordings if each.error}

    def files(self) -> Iterator[dict[str, Any]]:
        """A row for each file, with its answer or why it has none. Its `events` are passages."""
        for each in sorted(self._recordings, key=lambda each: not each.seconds):
            answer: tuple[object, ...] = (None, None, 0, None, None)
            if heard := self._by_path.get(each.path):
                answer = (
                    heard.verdict,
                    _rounded(heard.confidence),
                    len(heard.starts),
                    heard.best_guess,
                    _unknown(heard),
                )
            origin = (each.recorder, each.clock and each.clock.isoformat(), round(each.hours, 6))
            rest = (len(each.packed) if each.hours else None, each.error, " ".join(each.notes))
            yield dict(zip(FILE_COLUMNS, (str(each.path), *answer, *origin, *rest), strict=True))

    def passages(self) -> Iterator[dict[str, Any]]:
        """A row for each passage, under the file that holds its closest approach."""
        return iter(self._passages.rows)

    def hours(self) -> Iterator[dict[str, Any]]:
        """The passages of each recorder, hour and class. An hour that was not recorded has no row."""
        return (row for presence in self._passages.presences for row in presence.hour_rows(self._classes))

    def days(self) -> Iterator[dict[str, Any]]:
        """The passages of each recorder, day and class. A day that was not recorded has no row."""
        return (row for presence in self._passages.presences for row in presence.day_rows(self._classes))

    def as_text(self) -> str:
        """How many passages there are of each class, and how much of the sound is unknown."""
        found = Counter(row["label"] for row in self._passages.rows)
        kinds = f": {some((f'{count:,} {label}' for label, count in found.most_common()), 6)}" * bool(found)
        audio = f"{duration(sum(each.hours for each in self._recordings))} of audio"
        unknown = f" {share:.0%} of the sound is unknown." if (share := _unknown_share(self.timelines)) else ""
        return f"Found {counted(found.total(), 'passage')} in {audio}{kinds}.{unknown}"

    def mostly_unknown(self) -> dict[str, float]:
        """The share of unknown sound at each recorder where that is most of it."""
        by_recorder: dict[str, list[Timeline]] = {}
        for each in self._recordings:
            if each.path in self._by_path:
                by_recorder.setdefault(each.recorder, []).append(self._by_path[each.path])
        return {name: share for name, own in by_recorder.items() if (share := _unknown_share(own)) > 0.5}


def _unknown(timeline: Timeline) -> int:
    return int(timeline.is_unknown.sum())


def _unknown_share(timelines: Sequence[Timeline]) -> float:
    return sum(map(_unknown, timelines)) / max(1, sum(int(each.has_signal.sum()) for each in timelines))


def _rounded(cell: str | float) -> str | float | None:
    return cell if isinstance(cell, str) else None if math.isnan(cell) else round(cell, 6)
