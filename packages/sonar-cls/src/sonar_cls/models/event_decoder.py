"""A detector's decoder: from scores in time to events. It needs no model."""

import math
from collections.abc import Mapping
from itertools import compress

import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import LOWEST_SCORE, EventShape
from sonar_cls.models.window_scores import Peaks, Scores, WindowScores
from sonar_cls.spans import covered, runs
from sonar_cls.wording import some

# By how many false alarms were counted: the top of the one-sided 95% Poisson interval. More make a fair estimate.
_PLAUSIBLE_ALARMS = (3.0, 4.74, 6.3, 7.75, 9.15)
# A recording holds a band if it reaches this much of its top.
_MOST_OF_BAND = 0.9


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


def events_of(decisions: Decisions, scores: Scores, thresholds: Mapping[str, float] | None = None) -> list[Event]:
    """Without thresholds, every peak. None lies where there is no signal, or above what the recording can hold."""
    if isinstance(scores, WindowScores):
        events = _in_windows(decisions, scores)
    else:
        assert isinstance(scores, Peaks)
        least = np.array([thresholds[label] if thresholds else 0 for label in decisions.shapes])
        events = measured_events(decisions.shapes, scores.peaks[scores.peaks["score"] >= least[scores.peaks["label"]]])
    return [
        event
        for event in events
        if (decisions.shapes[event.label].low or 0.0) < scores.sample_rate / 2
        and (thresholds is None or (event.score or 0.0) >= thresholds[event.label])
    ]


def measured_events(shapes: Mapping[str, EventShape], peaks: np.ndarray) -> list[Event]:
    """Of `PEAK`s. One whose band does not stand out gets its class's."""
    classes, events = list(shapes.items()), []
    for start, end, score, index, low, high, level, *_ in peaks.tolist():
        label, shape = classes[index]
        band = (shape.low, shape.high) if math.isnan(low) else (round(low, 1), round(high, 1))
        events.append(Event(start, end, label, *band, score, level=None if math.isnan(level) else round(level, 1) + 0))
    return events


def _in_windows(decisions: Decisions, scores: WindowScores) -> list[Event]:
    starts, events = scores.starts, []
    for first, last in runs(scores.has_signal):
        end = scores.seconds if last == len(starts) else float(starts[last - 1]) + scores.window
        events += decisions.events(scores.logits[first:last], starts[first:last], end)
    begins, ends = np.array([(event.start, event.end) for event in events]).reshape(-1, 2).T
    return list(compress(events, covered(scores.dead, begins, ends) < ends - begins - 1e-6))


def classes_out_of_band(decisions: Decisions, top: float, sample_rate: int) -> list[str]:
    """Those that a recording is too slow to hold. One that was marked with no band may reach the run's `top` in Hz."""
    tops = {label: min(shape.high or top, top) for label, shape in decisions.shapes.items()}
    return [label for label, high in tops.items() if sample_rate / 2 < _MOST_OF_BAND * high]


def out_of_band_note(classes: list[str], sample_rate: int) -> str:
    return f"It has no sound above {sample_rate / 2:,g} Hz, so it cannot show that there is no {some(classes)}."


def threshold_caveats(decisions: Decisions, threshold: float | None, false_alarms_per_hour: float | None) -> list[str]:
    """A sentence, if the thresholds are guesses, or validation was too short to show so low a rate."""
    if threshold is None and false_alarms_per_hour is None and decisions.guessed:
        return [
            f"The threshold of {some(decisions.guessed, 10)} is a guess, since validation found too few of its events. "
            "Review what is found, mark more, and train again."
        ]
    if false_alarms_per_hour is None or not decisions.hours:
        return []
    if (allowed := math.floor(false_alarms_per_hour * decisions.hours)) >= len(_PLAUSIBLE_ALARMS):
        return []
    return [
        f"Validation had {decisions.hours:.2g} h of audio, too little to set a threshold for {false_alarms_per_hour:g} "
        f"false alarms an hour: it allows {allowed}, and the true rate of each class could be up to "
        f"{_PLAUSIBLE_ALARMS[allowed] / decisions.hours:.3g}. Annotate more hours, and train again."
    ]
