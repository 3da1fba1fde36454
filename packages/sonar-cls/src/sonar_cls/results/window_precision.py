"""What each window of an annotated recording holds, and scores per window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.decisions import Decisions
from sonar_cls.results.matching import Stretch, score_of

# A window holds an event if it has this much of the event, or if the event fills this much of it.
_SHARE_OF_EVENT, _SHARE_OF_WINDOW = 0.5, 0.25


def window_targets(entry: Entry, classes: Sequence[str], starts: np.ndarray, seconds: float) -> np.ndarray:
    """(windows, classes), for windows of `seconds` from each of the sorted `starts`.

    1 where the window holds an event, and 0 where the class is known to be absent. NaN where the window has only a
    sliver of one, touches time that is to be ignored, or was never reviewed.
    """
    shape, column = (len(starts), len(classes)), {name: index for index, name in enumerate(classes)}
    present, absent, doubtful = np.zeros(shape, bool), np.full(shape, entry.is_reviewed), np.zeros(shape, bool)
    for event in entry.events or ():
        rows, holds = _holding(event, starts, seconds)
        if event.status == "unknown":
            doubtful[rows] |= np.array([event.label in ("", name) for name in classes])
        elif event.label in column and event.status == "absent":
            absent[rows, column[event.label]] |= holds
        elif event.label in column:
            present[rows, column[event.label]] |= holds
            doubtful[rows, column[event.label]] = True
    return np.where(present, 1, np.where(absent & ~doubtful, 0, np.nan)).astype(np.float32)


def window_scores(
    detections: Sequence[Event], classes: Sequence[str], starts: np.ndarray, seconds: float
) -> np.ndarray:
    """(windows, classes): the highest score of the detections that each window holds, or 0."""
    scores, column = np.zeros((len(starts), len(classes)), np.float32), {name: i for i, name in enumerate(classes)}
    for event in (event for event in detections if event.label in column):
        rows, holds = _holding(event, starts, seconds)
        own = scores[rows, column[event.label]]
        own[holds] = np.maximum(own[holds], score_of(event))
    return scores


def _holding(event: Event, starts: np.ndarray, seconds: float) -> tuple[slice, np.ndarray]:
    """The windows that touch it, and which of those hold it."""
    rows = slice(starts.searchsorted(event.start - seconds, "right"), starts.searchsorted(event.end))
    overlap = np.minimum(starts[rows] + seconds, event.end) - np.maximum(starts[rows], event.start)
    return rows, overlap >= min(_SHARE_OF_EVENT * (event.end - event.start), _SHARE_OF_WINDOW * seconds) - 1e-9


def report_from_events(
    stretches: Sequence[Stretch], decisions: Decisions, classes: Sequence[str] = ()
) -> dict[str, Any]:
    """`window_report` for these classes, or all, in windows of twice the usual event that start half of one apart."""
    classes = classes or list(decisions.shapes)
    seconds = 2 * max(decisions.window, float(np.median([shape.seconds for shape in decisions.shapes.values()])))
    scores, targets = [], []
    for each in stretches:
        starts = np.arange(each.start, max(each.end - seconds, each.start) + 1e-6, seconds / 2)
        scores.append(window_scores(each.detections, classes, starts, seconds))
        targets.append(window_targets(each.entry, classes, starts, seconds))
    return window_report(np.vstack(scores), np.vstack(targets), classes)


def average_precisions(logits: ArrayLike, targets: ArrayLike) -> np.ndarray:
    """(classes,) over the windows whose target is known. NaN for a class that none of them holds."""
    return np.array([*map(_average_precision, np.asarray(logits).T, np.asarray(targets).T)])


def _average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """The mean, over the windows that hold the class, of the precision among all that score as much."""
    present, known = np.sort(scores[truth == 1]), np.sort(scores[~np.isnan(truth)])
    hits, flagged = (len(each) - np.searchsorted(each, present) for each in (present, known))
    return float(np.mean(hits / flagged)) if len(present) else np.nan


def mean_average_precision(logits: ArrayLike, targets: ArrayLike) -> float:
    """Over the classes that any window holds; 0 if there is none."""
    precisions = average_precisions(logits, targets)
    return float(np.nansum(precisions) / max(1, np.isfinite(precisions).sum()))


def window_report(logits: ArrayLike, targets: ArrayLike, classes: Sequence[str]) -> dict[str, Any]:
    """Average precision per window: the mean over the classes that have it, and each one's."""
    precisions = average_precisions(logits, targets)
    known = {name: value for name, value in zip(classes, precisions.tolist(), strict=True) if not np.isnan(value)}
    mean = float(np.mean(list(known.values()))) if known else None
    return {"average_precision": mean, "classes": known, "items": len(np.asarray(targets))}
