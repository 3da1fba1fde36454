"""The HPT paper's test accuracies: per segment, in percent, the mean of three seeds (arXiv 2504.15214)."""

from collections.abc import Mapping
from typing import Any

from sonar_cls.presets import PRESETS
from sonar_cls.settings import AUDIOSET_BACKBONE, TrainSettings, is_pooled
from sonar_cls.study.trials import is_method

_CORPORA = ("deepship", "shipsear", "vtuad")
_ACCURACY: dict[str, tuple[float | None, ...]] = {
    "full": (70.0, 60.0, 96.3),
    "linear": (66.2, 56.4, 79.9),
    "adapter-256": (67.1, 56.5, 83.8),
    "adapter-128": (66.1, 56.8, 83.3),
    "adapter-64": (66.7, 56.2, 83.2),
    "hpt-4": (69.8, 52.8, 85.0),
    "hpt-8": (70.4, 53.9, 86.4),
    "hpt-16": (70.0, 60.1, 88.1),
    "lora-6": (68.0, 45.3, 82.6),
    "lora-12": (67.8, 47.9, 84.3),
    "ssf-layernorm": (66.2, 56.9, 86.3),
    "ssf-mhsa": (67.9, 55.4, 90.5),
    "ssf-all": (68.4, 54.8, 92.2),
    "adapter-256-per-block": (None, None, 89.6),
    "adapter-128-per-block": (None, None, 89.8),
    "adapter-64-per-block": (None, None, 89.1),
    "hpt-4-per-block": (None, None, 89.6),
    "hpt-8-per-block": (None, None, 90.3),
    "hpt-16-per-block": (None, None, 91.8),
}
CAPTION = f"Published figures are from arXiv 2504.15214, on this corpus and split, with {AUDIOSET_BACKBONE}."


def published_accuracy(settings: TrainSettings, metrics: Mapping[str, Any]) -> float | None:
    """The paper's figure for a run's method, only if the run is on the paper's own corpus and split."""
    if not metrics["split"]["is_papers"] or metrics["corpus"] not in _CORPORA or is_pooled(settings):
        return None
    for row, accuracies in _ACCURACY.items():
        if is_method(settings, PRESETS[f"paper-{row}"]["method"]):
            return accuracies[_CORPORA.index(metrics["corpus"])]
    return None
