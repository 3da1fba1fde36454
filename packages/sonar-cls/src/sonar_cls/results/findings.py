"""What a survey knows of one recording."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import classes_out_of_band, events_of, measured_events, out_of_band_note
from sonar_cls.models.window_scores import PEAK, Scores

EPOCH = datetime(1970, 1, 1)
# A long survey has millions of events, which as objects would take ten times the memory.
_PACKED = np.dtype([*PEAK.descr, ("is_repeat", "?")])


@dataclass
class Findings:
    """One recording of a survey.

    Attributes:
        path: Where it is.
        clock: The time of its first sample, if that is known.
        recorder: What made it.
        seconds: Its length, or 0 if it cannot be read.
        live: (n, 2) the stretches that had a signal, and so were searched.
        out_of_band: The classes that it is too slow to hold, as indices.
        packed: Each event, as `PEAK` has it. One that goes on into the next file ends past this one's end, and is a
            repeat there.
        notes: Sentences on what was repaired or is lacking.
        error: Why it could not be read, or its annotations could not be written.
    """

    path: Path
    clock: datetime | None = None
    recorder: str = ""
    seconds: float = 0.0
    live: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    sample_rate: int = 0
    out_of_band: tuple[int, ...] = ()
    packed: np.ndarray = field(default_factory=lambda: np.empty(0, _PACKED))
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def began(self) -> float:
        """In seconds from `EPOCH`, on its own clock."""
        assert self.clock is not None
        return (self.clock.replace(tzinfo=None) - EPOCH).total_seconds()

    @property
    def hours(self) -> float:
        """Of signal."""
        return float(np.diff(self.live).sum()) / 3600

    @property
    def counted(self) -> np.ndarray:
        """Its events, less those that an earlier file has."""
        return self.packed[~self.packed["is_repeat"]]

    def describe(self, scores: Scores) -> None:
        """Takes what was learnt of the file itself in reading it."""
        self.seconds, self.sample_rate, self.live = scores.seconds, scores.sample_rate, scores.live
        self.notes += filter(None, [*scores.repairs, scores.silence_note])

    def decode(self, scores: Scores, decisions: Decisions, thresholds: Mapping[str, float], top: float) -> None:
        """Takes what a model said of it. `top` is the highest frequency that the model hears."""
        self.describe(scores)
        self.keep(events_of(decisions, scores, thresholds), decisions)
        if lost := classes_out_of_band(decisions, top, scores.sample_rate):
            self.out_of_band = tuple(index for index, label in enumerate(decisions.shapes) if label in lost)
            self.notes.append(out_of_band_note(lost, scores.sample_rate))

    def keep(self, events: Sequence[Event], decisions: Decisions) -> None:
        index = {label: place for place, label in enumerate(decisions.shapes)}
        shapes = decisions.shapes
        rows = []
        for e in events:
            band = (None, None) if (e.low, e.high) == (shapes[e.label].low, shapes[e.label].high) else (e.low, e.high)
            rows.append((e.start, e.end, e.score, index[e.label], *band, e.level, False))
        self.packed = np.array(rows, _PACKED)

    def events(self, packed: np.ndarray, decisions: Decisions) -> Iterator[Event]:
        path = str(self.path.absolute())
        return (replace(event, path=path) for event in measured_events(decisions.shapes, packed))
