"""What each window of an annotated recording holds, and scores per window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_average_precision

from sonar_cls.data.corpora.manifest import Entry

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
        rows = slice(np.searchsorted(starts, event.start - seconds, "right"), np.searchsorted(starts, event.end))
        overlap = np.minimum(starts[rows] + seconds, event.end) - np.maximum(starts[rows], event.start)
        holds = overlap >= min(_SHARE_OF_EVENT * (event.end - event.start), _SHARE_OF_WINDOW * seconds) - 1e-9
        if event.status == "unknown":
            doubtful[rows] |= np.array([event.label in ("", name) for name in classes])
        elif event.label in column and event.status == "absent":
            absent[rows, column[event.label]] |= holds
        elif event.label in column:
            present[rows, column[event.label]] |= holds
            doubtful[rows, column[event.label]] = True
    return np.where(present, 1, np.where(absent & ~doubtful, 0, np.nan)).astype(np.float32)


def average_precisions(logits: Tensor, targets: Tensor) -> Tensor:
    """(classes,) over the windows whose target is known. NaN for a class that none of them holds."""
    precisions = torch.full((targets.shape[1],), torch.nan)
    for index, (scores, truth) in enumerate(zip(logits.T, targets.T, strict=True)):
        if (truth == 1).any():
            known = ~truth.isnan()
            # In float64, or confident windows would tie at a probability of 1.
            precisions[index] = binary_average_precision(scores[known].double().sigmoid(), truth[known].long())
    return precisions


def window_report(logits: Tensor, targets: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """Average precision per window: the mean over the classes that have it, and each one's."""
    precisions = average_precisions(logits, targets)
    known = {name: value for name, value in zip(classes, precisions.tolist(), strict=True) if not np.isnan(value)}
    mean = float(np.mean(list(known.values()))) if known else None
    return {"average_precision": mean, "classes": known, "items": len(targets)}
