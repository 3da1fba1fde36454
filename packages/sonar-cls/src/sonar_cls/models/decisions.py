"""What a detection run knows besides its weights: what its events are like, and how its scores fared in validation."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.peaks import LOWEST_SCORE, EventShape, find_events

FORMAT_VERSION = 2
ALARMS_KEPT = 5000


@dataclass(frozen=True)
class Decisions:
    """What events are like, and the thresholds that validation supports.

    Attributes:
        window: The seconds of a window or, under a head of centres, of the briefest class's usual event.
        hop: Seconds from one window to the next: about how exactly an event is placed.
        shapes: By class, in the order of the logits.
        thresholds: By class, those of the best F1 in validation.
        false_alarms: By class, the scores of validation's strongest false alarms, highest first.
        hours: How much reviewed audio those came from.
        guessed: The classes of which validation found too few events to set a threshold by.
    """

    window: float
    hop: float
    shapes: dict[str, EventShape]
    thresholds: dict[str, float] = field(default_factory=dict)
    false_alarms: dict[str, list[float]] = field(default_factory=dict)
    hours: float = 0.0
    guessed: list[str] = field(default_factory=list)

    def events(self, logits: np.ndarray, starts: np.ndarray, end: float) -> list[Event]:
        """Every peak of (windows, classes), however weak, in order of time."""
        found = (
            event
            for (label, shape), column in zip(self.shapes.items(), logits.T, strict=True)
            for event in find_events(label, shape, column, starts, self.window, self.hop, end)
        )
        return sorted(found, key=lambda event: (event.start, event.label))

    def thresholds_for(self, false_alarms_per_hour: float) -> dict[str, float]:
        """By class, the lowest at which validation had no more false alarms than that."""
        if not self.hours:
            raise InputError("this run was validated on no fully reviewed audio, so it knows no rate of false alarms.")
        allowed, thresholds = math.floor(false_alarms_per_hour * self.hours), {}
        for label, scores in self.false_alarms.items():
            is_cut = len(scores) == ALARMS_KEPT
            first_refused = scores[allowed] if allowed < len(scores) else scores[-1] if is_cut else 0.0
            thresholds[label] = max(LOWEST_SCORE, math.nextafter(first_refused, 1))
        return thresholds

    def save(self, path: Path) -> None:
        from petl_methods.experiment.files import write_json  # An exported runner holds this module, but not that.

        write_json(path, {"format_version": FORMAT_VERSION} | asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Decisions":
        from sonar_cls.models.migrations import migrated_decisions

        try:
            stored = json.loads(path.read_bytes())
            if (version := stored.pop("format_version")) <= FORMAT_VERSION:
                stored["shapes"] = {name: EventShape(**each) for name, each in stored["shapes"].items()}
                return cls(**migrated_decisions(stored, version))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy the run again, or train it again.") from error
        raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls.")
