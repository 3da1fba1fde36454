"""What a survey knows of one recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions

EPOCH = datetime(1970, 1, 1)
# A long survey has millions of events, which as objects would take ten times the memory.
_PACKED = np.dtype([("start", "f8"), ("end", "f8"), ("score", "f8"), ("label", "i4"), ("is_repeat", "?")])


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
        packed: Each event's start, end, score and label, which is an index into the classes. One that goes on into
            the next file ends past this one's end, and is a repeat there.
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

    def keep(self, events: Sequence[Event], decisions: Decisions) -> None:
        index = {label: place for place, label in enumerate(decisions.shapes)}
        self.packed = np.array([(e.start, e.end, e.score, index[e.label], False) for e in events], _PACKED)

    def events(self, packed: np.ndarray, decisions: Decisions) -> Iterator[Event]:
        shapes, path = list(decisions.shapes.items()), str(self.path.absolute())
        for start, end, score, index, _ in packed.tolist():
            label, shape = shapes[index]
            yield Event(start, end, label, shape.low, shape.high, score, path)
