"""From a detector's window scores to events. No threshold takes part, so raising one only ever removes events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sonar_cls.data.corpora.event import Event

# Weaker peaks are not reported at any threshold.
LOWEST_SCORE = 0.001


@dataclass(frozen=True)
class EventShape:
    """What the annotated events of one class are like: their median and longest seconds, and their band in Hz."""

    seconds: float
    longest: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, events: Iterable[Event]) -> "EventShape":
        events = list(events)
        lengths = [event.end - event.start for event in events]
        bands = [(event.low, event.high) for event in events if event.low is not None and event.high]
        low, high = np.median(bands, axis=0).tolist() if bands else (None, None)
        return cls(float(np.median(lengths)), max(lengths), low, high)


def find_events(
    label: str, shape: EventShape, logits: np.ndarray, starts: np.ndarray, window: float, hop: float, end: float
) -> Iterator[Event]:
    """The events of one class, from the (windows,) logits of windows `hop` apart in audio that lasts until `end`.

    An event is a peak, with the windows around it that are at least half as likely. Of a class whose events are brief
    it takes no more than one event's windows, so that calls in a bout are counted one by one.
    """
    smoothed = _smoothed(logits.astype(np.float64), max(1, round(max(window, shape.seconds) / hop / 4)))
    scores, centres = 1 / (1 + np.exp(-smoothed.clip(-30, 30))), starts + window / 2
    is_brief = shape.longest <= 2 * window
    reach = round((window + shape.seconds) / 2 / hop) if is_brief else len(scores)
    apart = reach if is_brief else round(window / 2 / hop)
    bounded = np.r_[-np.inf, smoothed, -np.inf]
    peaks = np.flatnonzero((smoothed > bounded[:-2]) & (smoothed >= bounded[2:]) & (scores >= LOWEST_SCORE))
    is_taken = np.zeros(len(scores), bool)
    for peak in peaks[np.argsort(-smoothed[peaks], kind="stable")].tolist():
        if is_taken[peak]:
            continue
        first = last = peak
        while first > max(0, peak - reach) and not is_taken[first - 1] and scores[first - 1] >= scores[peak] / 2:
            first -= 1
        while (
            last < min(len(scores) - 1, peak + reach)
            and not is_taken[last + 1]
            and scores[last + 1] >= scores[peak] / 2
        ):
            last += 1
        # A ripple on the flank of a stronger event is part of that one.
        is_flank = not is_brief and (is_taken[max(0, first - 1)] or is_taken[min(len(scores) - 1, last + 1)])
        is_taken[max(0, min(first, peak - apart)) : max(last, peak + apart) + 1] = True
        if is_flank:
            continue
        if is_brief:
            centre = float(np.average(centres[first : last + 1], weights=scores[first : last + 1]))
            begin, stop = centre - max(shape.seconds, hop) / 2, centre + max(shape.seconds, hop) / 2
        else:
            # Windows count from when a quarter of them is filled, so the outer ones reach past the event.
            inset = min(window / 4, (centres[last] - centres[first] + hop - min(shape.seconds, window / 2)) / 2)
            begin = starts[0] if first == 0 else centres[first] - hop / 2 + inset
            stop = end if last == len(scores) - 1 else centres[last] + hop / 2 - inset
        begin, stop = max(float(min(begin, end - hop / 2)), float(starts[0])), min(float(stop), end)
        yield Event(round(begin, 6), round(stop, 6), label, shape.low, shape.high, float(scores[peak]))


def _smoothed(logits: np.ndarray, reach: int) -> np.ndarray:
    """Neighbouring windows hear the same event, so their mean is steadier than any one of them."""
    triangle = np.bartlett(2 * reach + 3)[1:-1]
    return np.convolve(np.pad(logits, reach, mode="edge"), triangle / triangle.sum(), mode="valid")
