"""From what a detector says of each window to events. Needs no model, and imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import LOWEST_SCORE
from sonar_cls.wording import some

# By how many false alarms were counted: the top of the one-sided 95% Poisson interval. More make a fair estimate.
_PLAUSIBLE_ALARMS = (3.0, 4.74, 6.3, 7.75, 9.15)


@dataclass(frozen=True)
class WindowScores:
    """All that the model says of a recording: float32 `logits` (windows, classes).

    `seconds`, `sample_rate` and `notes` are the recording's own.
    """

    logits: np.ndarray
    seconds: float
    sample_rate: int
    notes: tuple[str, ...] = ()


def thresholds_of(
    decisions: Decisions, threshold: float | None, false_alarms_per_hour: float | None
) -> dict[str, float]:
    if threshold is not None and false_alarms_per_hour is not None:
        raise InputError("give `threshold` or `false_alarms_per_hour`, not both.")
    if threshold is not None:
        if not 0 <= threshold <= 1:
            raise InputError(f"`threshold` is a probability, from 0 to 1, not {threshold:g}.")
        return dict.fromkeys(decisions.shapes, max(threshold, LOWEST_SCORE))
    if false_alarms_per_hour is None:
        return decisions.thresholds
    if not 0 <= false_alarms_per_hour < float("inf"):
        raise InputError(f"`false_alarms_per_hour` must be 0 or more, not {false_alarms_per_hour:g}.")
    return decisions.thresholds_for(false_alarms_per_hour)


def events_of(decisions: Decisions, scores: WindowScores, thresholds: Mapping[str, float] | None = None) -> list[Event]:
    """Without thresholds, every peak. No model is needed."""
    events = decisions.events(scores.logits, decisions.hop * np.arange(len(scores.logits)), scores.seconds)
    return [event for event in events if thresholds is None or (event.score or 0.0) >= thresholds[event.label]]


def rate_caveats(decisions: Decisions, false_alarms_per_hour: float | None) -> list[str]:
    """A sentence, if validation was too short to show so low a rate."""
    if false_alarms_per_hour is None or not decisions.hours:
        return []
    if (allowed := math.floor(false_alarms_per_hour * decisions.hours)) >= len(_PLAUSIBLE_ALARMS):
        return []
    return [
        f"Validation had {decisions.hours:.2g} h of audio, too little to set a threshold for {false_alarms_per_hour:g} "
        f"false alarms an hour: it allows {allowed}, and the true rate of each class could be up to "
        f"{_PLAUSIBLE_ALARMS[allowed] / decisions.hours:.3g}. Annotate more hours, and train again."
    ]


def band_caveat(decisions: Decisions, model_rate: int, file_rate: int) -> str | None:
    """What is lacking from a recording that was sampled more slowly than the model listens."""
    if file_rate >= model_rate:
        return None
    lost = [label for label, shape in decisions.shapes.items() if shape.high and shape.high > file_rate / 2]
    return f"It has no sound above {file_rate / 2:,g} Hz, and the model listens up to {model_rate / 2:,g} Hz." + (
        f" That cuts into the band of {some(lost)}." if lost else ""
    )
