"""What a network is asked of each segment: one label, or any number of them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.window_scores import average_precisions, window_targets


class Objective(Protocol):
    """Targets are (segments, classes): 1, 0, or NaN where it is not known whether the class is there.

    Attributes:
        score: The validation score that stands for "accuracy".
        shares_scale: Whether calibration must scale all classes alike, because their logits are compared.
    """

    score: str
    shares_scale: bool

    def targets(self, entry: Entry, classes: Sequence[str], starts: np.ndarray, seconds: float) -> np.ndarray:
        """For the segments of one entry, which last `seconds` from each of the sorted `starts`."""

    def class_weights(self, targets: Tensor) -> Tensor:
        """(classes,) by which rare classes count for more."""

    def losses(self, logits: Tensor, targets: Tensor, class_weights: Tensor) -> Tensor:
        """(segments,)"""

    def weights(self, targets: Tensor, class_weights: Tensor) -> Tensor:
        """(segments,) by whose sum the summed losses are divided."""

    def probabilities(self, logits: Tensor) -> Tensor: ...

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, float]:
        """Validation's scores, but for the loss."""


class OneLabel:
    score = "accuracy"
    shares_scale = True

    def targets(self, entry: Entry, classes: Sequence[str], starts: np.ndarray, seconds: float) -> np.ndarray:
        return np.tile(np.array([name == entry.label for name in classes], np.float32), (len(starts), 1))

    def class_weights(self, targets: Tensor) -> Tensor:
        counts = targets.double().sum(dim=0)
        return (counts.mean() / counts.clamp(min=1)).float()

    def losses(self, logits: Tensor, targets: Tensor, class_weights: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets * class_weights, reduction="none")

    def weights(self, targets: Tensor, class_weights: Tensor) -> Tensor:
        return targets @ class_weights

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, float]:
        hits, *_, support = multiclass_stat_scores(logits, targets.argmax(1), logits.shape[1], average=None).double().T
        return {"accuracy": (hits.sum() / support.sum()).item(), "balanced_accuracy": (hits / support).nanmean().item()}


class SeveralLabels:
    score = "average_precision"
    shares_scale = False

    def targets(self, entry: Entry, classes: Sequence[str], starts: np.ndarray, seconds: float) -> np.ndarray:
        return window_targets(entry, classes, starts, seconds)

    def class_weights(self, targets: Tensor) -> Tensor:
        """Against what each class costs a model that knows only how common it is."""
        share = targets.nanmean(dim=0).nan_to_num().clamp(1 / len(targets), 0.5)
        weights = -1 / (share * share.log() + (1 - share) * (1 - share).log())
        return weights / weights.mean()

    def losses(self, logits: Tensor, targets: Tensor, class_weights: Tensor) -> Tensor:
        each = F.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
        return (each * ~targets.isnan() * class_weights).sum(dim=1)

    def weights(self, targets: Tensor, class_weights: Tensor) -> Tensor:
        return torch.ones_like(targets[:, 0])

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, float]:
        return {self.score: average_precisions(logits, targets).nanmean().nan_to_num().item()}


# By `TrainSettings.task`.
OBJECTIVES: dict[str, Objective] = {"classify": OneLabel(), "detect": SeveralLabels()}
