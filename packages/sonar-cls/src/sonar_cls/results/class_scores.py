"""Classification scores, with intervals from resampling whole vessels or recordings.

Every score is a function of counts that add up over groups, so all resamples are one matrix product.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from petl_methods.experiment.reports import interval, resample_weights

from sonar_cls.results.predictions import Predictions

CALIBRATION_BINS = 15
# Resampling fewer groups than this gives an interval that is far too narrow, so none is given.
MIN_GROUPS = 4
SCORE_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "calibration_error": "calibration error",
}


@dataclass(frozen=True)
class Scores:
    """By name, each score (`recall` has one per class) and its value on each resample, resamples first."""

    values: dict[str, np.ndarray]
    resampled: dict[str, np.ndarray]


def score(predictions: Predictions) -> Scores:
    """Means over classes cover the classes that have items. The same groups always get the same resamples."""
    names, group = np.unique(predictions.groups, return_inverse=True)
    predicted, confidence = predictions.probabilities.argmax(axis=1), predictions.probabilities.max(axis=1)
    correct = (predicted == predictions.labels).astype(np.float64)
    confidence_bin = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)

    def per_group(column: np.ndarray, width: int, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(group * width + column, amounts, len(names) * width).reshape(len(names), width)

    classes = len(predictions.classes)
    weights = np.vstack([np.ones(len(names)), resample_weights(len(names))])
    actual = weights @ per_group(predictions.labels, classes)
    claimed = weights @ per_group(predicted, classes)
    hits = weights @ per_group(predictions.labels, classes, correct)
    overconfidence = weights @ per_group(confidence_bin, CALIBRATION_BINS, confidence - correct)
    present = np.where(actual > 0, actual, np.nan)
    scores = {
        "accuracy": hits.sum(axis=1) / actual.sum(axis=1),
        "balanced_accuracy": np.nanmean(hits / present, axis=1),
        "macro_f1": np.nanmean(2 * hits / (present + claimed), axis=1),
        "calibration_error": np.abs(overconfidence).sum(axis=1) / actual.sum(axis=1),
        "recall": hits / present,
    }
    return Scores({name: rows[0] for name, rows in scores.items()}, {name: rows[1:] for name, rows in scores.items()})


def confusion(predictions: Predictions) -> np.ndarray:
    """Counts, (true class, predicted class)."""
    classes = len(predictions.classes)
    cells = predictions.labels * classes + predictions.probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def report(predictions: Predictions) -> dict[str, Any]:
    """Scores per segment, with those per recording under `per_recording`, as `metrics.json` holds them."""
    return _level(predictions) | {"per_recording": _level(predictions.per_recording())}


def _level(predictions: Predictions) -> dict[str, Any]:
    scores = score(predictions)
    groups = len(np.unique(predictions.groups))
    tested = {str(predictions.classes[label]): label for label in np.unique(predictions.labels)}

    def interval_of(samples: np.ndarray, among_groups: int = groups) -> list[float] | None:
        return list(interval(samples)) if among_groups >= MIN_GROUPS else None

    def recall_interval(label: int) -> list[float] | None:
        of_class = np.unique(predictions.groups[predictions.labels == label])
        return interval_of(scores.resampled["recall"][:, label], len(of_class))

    return {
        **{name: float(scores.values[name]) for name in SCORE_TITLES},
        "recall": {name: float(scores.values["recall"][label]) for name, label in tested.items()},
        "intervals": {name: interval_of(scores.resampled[name]) for name in SCORE_TITLES}
        | {"recall": {name: recall_interval(label) for name, label in tested.items()}},
        "confusion": confusion(predictions).tolist(),
        "items": len(predictions.labels),
        "recordings": len(np.unique(predictions.recordings)),
        "groups": groups,
    }
