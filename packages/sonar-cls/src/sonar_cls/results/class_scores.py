"""Classification scores. The segments of one vessel or recording are near copies, so intervals count it once.

Every score is a function of counts that add up over groups, so all resamples are one matrix product.
"""

from typing import Any

import numpy as np
from petl_methods.experiment.reports import resample_weights

from sonar_cls.results.estimates import Estimate, class_balanced, independent_trials
from sonar_cls.results.predictions import Predictions

CALIBRATION_BINS = 15
SCORE_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "calibration_error": "calibration error",
}


def score(predictions: Predictions) -> dict[str, Estimate]:
    """By name. Means over classes cover the classes that have items. The same groups always get the same resamples."""
    return _scores(predictions)[0]


def _scores(predictions: Predictions) -> tuple[dict[str, Estimate], dict[str, list[Estimate]]]:
    """Over all classes, and of each."""
    names, group = np.unique(predictions.groups, return_inverse=True)
    predicted, confidence = predictions.probabilities.argmax(axis=1), predictions.probabilities.max(axis=1)
    correct = (predicted == predictions.labels).astype(np.float64)
    confidence_bin = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)

    def per_group(column: np.ndarray, width: int, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(group * width + column, amounts, len(names) * width).reshape(len(names), width)

    classes = len(predictions.classes)
    weights = np.vstack([np.ones(len(names)), resample_weights(len(names))])
    items, claims = per_group(predictions.labels, classes), per_group(predicted, classes)
    actual, claimed, hits = weights @ items, weights @ claims, weights @ per_group(predictions.labels, classes, correct)
    overconfidence = weights @ per_group(confidence_bin, CALIBRATION_BINS, confidence - correct)
    present = np.where(actual > 0, actual, np.nan)
    recalls, precisions = hits / present, hits / np.where(claimed > 0, claimed, np.nan)

    def estimate(rows: np.ndarray, sizes: np.ndarray) -> Estimate:
        return Estimate(float(rows[0]), rows[1:], independent_trials(sizes))

    return {
        "accuracy": estimate(hits.sum(axis=1) / actual.sum(axis=1), items.sum(axis=1)),
        "balanced_accuracy": estimate(np.nanmean(recalls, axis=1), class_balanced(items)),
        "macro_f1": estimate(np.nanmean(2 * hits / (present + claimed), axis=1), class_balanced(items)),
        "calibration_error": estimate(np.abs(overconfidence).sum(axis=1) / actual.sum(axis=1), items.sum(axis=1)),
    }, {"recall": [*map(estimate, recalls.T, items.T)], "precision": [*map(estimate, precisions.T, claims.T)]}


def confusion(predictions: Predictions) -> np.ndarray:
    """Counts, (true class, predicted class)."""
    classes = len(predictions.classes)
    cells = predictions.labels * classes + predictions.probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def report(predictions: Predictions) -> dict[str, Any]:
    """Scores per segment, with those per recording under `per_recording`, as `metrics.json` holds them."""
    return _level(predictions) | {"per_recording": _level(predictions.per_recording())}


def _level(predictions: Predictions) -> dict[str, Any]:
    overall, by_class = _scores(predictions)
    values: dict[str, Any] = {name: each.value for name, each in overall.items()}
    intervals: dict[str, Any] = {name: each.interval for name, each in overall.items()}
    for name, estimates in by_class.items():
        known = [
            pair for pair in zip(predictions.classes.tolist(), estimates, strict=True) if pair[1].known is not None
        ]
        values[name] = {label: each.value for label, each in known}
        intervals[name] = {label: each.interval for label, each in known}
    return values | {
        "intervals": intervals,
        "confusion": confusion(predictions).tolist(),
        "items": len(predictions.labels),
        "recordings": len(np.unique(predictions.recordings)),
        "groups": len(np.unique(predictions.groups)),
    }
