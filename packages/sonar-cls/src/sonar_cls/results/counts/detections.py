"""Any number of detections as arrays, with their recordings and the effort behind them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.namesakes import shared_steps
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.periods import NO_CLOCK, Per, numbered, periods_of
from sonar_cls.results.findings import EPOCH
from sonar_cls.results.presence import zoned_names
from sonar_cls.results.repeats import CLOCK_STEP
from sonar_cls.results.survey import Survey
from sonar_cls.spans import covered, union

# The recorder or period of a total.
ALL = "all"
MOST_ROWS = 5_000_000
_HOUR = 3600


@dataclass(frozen=True)
class Recording:
    """`clock` is the time of its first sample, and `hours` how long it had a signal, where those are known."""

    path: str
    recorder: str = ""
    clock: datetime | None = None
    hours: float | None = None

    @property
    def began(self) -> float:
        """In seconds from `EPOCH`, on its own clock. NaN without one."""
        return (self.clock.replace(tzinfo=None) - EPOCH).total_seconds() if self.clock else np.nan


class Effort(NamedTuple):
    """One recorder's clock `hours`, counted from `EPOCH`, and the hours of signal in each: (hours, classes)."""

    hours: np.ndarray
    recorded: np.ndarray


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector reported. It keeps what it has sorted, so make it once and use it often.

    Attributes:
        recordings: All that were searched, with detections or without.
        classes: All that were sought.
        recording: (n,) indices into `recordings`.
        start: (n,) seconds into the recording.
        end: (n,) likewise.
        label: (n,) indices into `classes`.
        score: (n,) higher is surer. NaN where there is none.
        band: (n, 2) the lowest and highest frequency in Hz, or NaN, if there are any.
        effort: By recorder. By default each recording's hours are taken to follow its clock time without a gap.
        record: What is known of how they were made, as a survey's `record` has it.
        notes: Sentences on what was left out or is lacking.
        stated: (n, 2) when each passage began and ended, which may be in other recordings: seconds from `EPOCH`, or
            NaN. None unless they are passages.
        is_whole: Whether a period without detections had none. Not so once rows were taken out of a table.
    """

    recordings: Sequence[Recording]
    classes: Sequence[str]
    recording: np.ndarray
    start: np.ndarray
    end: np.ndarray
    label: np.ndarray
    score: np.ndarray
    band: np.ndarray | None = None
    effort: Mapping[str, Effort] | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    stated: np.ndarray | None = None
    is_whole: bool = True

    @classmethod
    def of(cls, survey: Survey) -> "Detections":
        found = survey._recordings
        recordings = [Recording(str(e.path.absolute()), e.recorder, e.clock, round(e.hours, 6)) for e in found]
        packed = np.concatenate(own := [each.counted for each in found])
        shapes = np.array([(each.low, each.high) for each in survey._decisions.shapes.values()], float)
        band = np.c_[packed["low"], packed["high"]].astype(float).round(1)
        return cls(
            named(recordings),
            survey._classes,
            np.repeat(np.arange(len(own)), [*map(len, own)]),
            packed["start"],
            packed["end"],
            packed["label"],
            packed["score"],
            band=np.where(np.isnan(band), shapes[packed["label"]], band),
            effort={each.recorder: Effort(each.hours, (each.recorded / _HOUR).round(6)) for each in survey._presences},
            record=survey.record,
        )

    def __len__(self) -> int:
        return len(self.start)

    @property
    def are_passages(self) -> bool:
        return self.stated is not None

    @property
    def sound(self) -> str:
        """What a true one is called."""
        return "passage" if self.are_passages else "call"

    @property
    def tool(self) -> str:
        """What the model that found them is called."""
        return "classifier" if self.are_passages else "detector"

    def events(self, indices: Iterable[int]) -> list[Event]:
        return [
            Event(
                float(self.start[index]),
                float(self.end[index]),
                self.classes[self.label[index]],
                low=None if self.band is None else _given(self.band[index, 0]),
                high=None if self.band is None else _given(self.band[index, 1]),
                score=_given(self.score[index]),
                path=self.recordings[self.recording[index]].path,
            )
            for index in indices
        ]

    @cached_property
    def recorders(self) -> list[str]:
        return sorted({each.recorder for each in self.recordings})

    @cached_property
    def recorder(self) -> np.ndarray:
        """(n,) indices into `recorders`."""
        places = {name: place for place, name in enumerate(self.recorders)}
        return np.array([places[each.recorder] for each in self.recordings], int)[self.recording]

    @cached_property
    def site(self) -> np.ndarray:
        """(n,) one number for each class at each recorder."""
        return self.recorder * len(self.classes) + self.label

    @property
    def times(self) -> np.ndarray:
        """(n, 2) when each began and ended, in seconds from `EPOCH`, or NaN."""
        own = np.array([each.began for each in self.recordings])[self.recording, None] + np.c_[self.start, self.end]
        return own if self.stated is None else np.where(np.isnan(self.stated), own, self.stated)

    @cached_property
    def hour(self) -> np.ndarray:
        """(n,) the clock hour in which each starts, counted from `EPOCH`, or `NO_CLOCK`."""
        return np.nan_to_num(self.times[:, 0] // _HOUR, nan=NO_CLOCK).astype(int)

    def carried_over(self, per: Per) -> tuple[np.ndarray, np.ndarray]:
        """A detection's index for each later period that it runs into, and those periods.

        Clocks are read to the second, so running over by less than that shows nothing.
        """
        more = np.nan_to_num((self.times[:, 1] - CLOCK_STEP) // _HOUR - self.hour).clip(0)
        if more.sum() > MOST_ROWS:
            raise InputError(f"The detections last over {MOST_ROWS:,} hours in all. Are their times in seconds?")
        index = np.repeat(np.arange(len(self)), more.astype(int))
        hours = self.hour[index] + 1 + np.arange(len(index)) - np.searchsorted(index, index)
        is_first = periods_of(hours, per) == hours
        return index[is_first], hours[is_first]

    @cached_property
    def day(self) -> np.ndarray:
        """(n,) from 0, and equal for the detections that start in one class, recorder and day."""
        days, day = numbered(periods_of(self.hour, "day"))
        return numbered(self.site * len(days) + day)[1]

    @cached_property
    def rank(self) -> np.ndarray:
        """(n,) the score's place among all the scores, above 0 and below 1. No score counts as the lowest."""
        scores, places = np.unique(np.nan_to_num(self.score, nan=-np.inf), return_inverse=True)
        return (places + 0.5) / max(len(scores), 1)

    @cached_property
    def in_order(self) -> np.ndarray:
        """Indices, by recording and then by start."""
        return np.lexsort((self.start, self.recording))

    @cached_property
    def efforts(self) -> Mapping[str, Effort]:
        if self.effort is not None:
            return self.effort
        spans: dict[str, list[tuple[float, float]]] = {}
        for each in self.recordings:
            if each.clock and each.hours:
                spans.setdefault(each.recorder, []).append((each.began, each.began + _HOUR * each.hours))
        return {recorder: _effort_of(union(np.array(own)), len(self.classes)) for recorder, own in spans.items()}


def _given(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _effort_of(live: np.ndarray, classes: int) -> Effort:
    bounds = ((live - [0, 0.01]) // _HOUR).astype(int).tolist()
    hours = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in bounds]))
    recorded = covered(live, _HOUR * hours, _HOUR * (hours + 1)) / _HOUR
    return Effort(hours, np.broadcast_to(recorded[:, None], (len(hours), classes)))


def named(recordings: Sequence[Recording]) -> list[Recording]:
    """With each recorder as the tables of presence call it. With no clock and no name, its folder names it."""
    names = zoned_names((each.recorder, each.clock.tzinfo) for each in recordings if each.clock and each.hours != 0)
    own = (
        names.get((each.recorder, each.clock.tzinfo), each.recorder) if each.clock else each.recorder or folder
        for each, folder in zip(recordings, folders_of([each.path for each in recordings]), strict=True)
    )
    return [
        replace(each, recorder=f"{ALL} (a recorder)" if name == ALL else name)
        for each, name in zip(recordings, own, strict=True)
    ]


def folders_of(paths: Sequence[str]) -> list[str]:
    """Each one's first folder below those that they all share."""
    folders = [each.replace("\\", "/").split("/")[:-1] for each in paths]
    shared = shared_steps(folders)
    return ["".join(each[shared : shared + 1]) for each in folders]
