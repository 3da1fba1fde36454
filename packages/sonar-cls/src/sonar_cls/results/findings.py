"""What a survey knows of one recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions

# A long survey has millions of events, which as objects would take ten times the memory.
_PACKED = np.dtype([("start", "f8"), ("end", "f8"), ("score", "f8"), ("label", "i4")])


@dataclass
class Findings:
    """One recording of a survey.

    Attributes:
        path: Where it is.
        name: What is written about it has this relative name, which no other recording has.
        clock: The time of its first sample, if that is known.
        recorder: What made it, as far as its folder and name say.
        seconds: How much of it was searched: all, or none if it cannot be read.
        packed: Each event's start, end, score and label, which is an index into the classes.
        notes: Sentences on what was repaired or is lacking.
        error: Why it could not be read, or its annotations could not be written.
    """

    path: Path
    name: Path
    clock: datetime | None = None
    recorder: str = ""
    seconds: float = 0.0
    sample_rate: int = 0
    packed: np.ndarray = field(default_factory=lambda: np.empty(0, _PACKED))
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    def keep(self, events: Sequence[Event], decisions: Decisions) -> None:
        index = {label: place for place, label in enumerate(decisions.shapes)}
        self.packed = np.array([(each.start, each.end, each.score, index[each.label]) for each in events], _PACKED)

    def events(self, decisions: Decisions) -> Iterator[Event]:
        shapes, path = list(decisions.shapes.items()), str(self.path.absolute())
        for start, end, score, index in self.packed.tolist():
            label, shape = shapes[index]
            yield Event(start, end, label, shape.low, shape.high, score, path)
