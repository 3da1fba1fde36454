"""What a network is asked of each segment: one label, or any number of them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from petl_methods import InputError
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.window_precision import mean_average_precision, window_targets
from sonar_cls.settings import AUDIO_BACKBONE, AUDIOSET_BACKBONE, Select


class Objective(Protocol):
    """Targets are (segments, classes): 1, 0, or NaN where it is not known whether the class is there.

    Attributes:
        score: The validation score that stands for "accuracy".
        is_exclusive: Whether classes rule each other out, so that their logits are compared and need no threshold.
        backbone: The default of a method that is named.
        poolings: The default pooled readout.
        hops: How many segments start within the length of one.
        largest_share: A group with more of a class than this leaves too little to learn from while it is held out.
    """

    score: str
    is_exclusive: bool
    backbone: str
    poolings: str
    hops: int
    largest_share: float

    def selected(self, asked: Select) -> Select:
        """The validation score that picks an epoch."""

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
    is_exclusive = True
    backbone = AUDIOSET_BACKBONE
    poolings = "mean+deviation"
    hops = 1
    largest_share = 0.999

    def selected(self, asked: Select) -> Select:
        if asked == "average_precision":
            raise InputError("`select` average_precision is for detection. Choose accuracy, balanced_accuracy or loss.")
        return asked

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
    is_exclusive = False
    backbone = f"{AUDIO_BACKBONE}:2"
    poolings = "mean+deviation+maximum"  # A brief event hardly moves a window's mean.
    hops = 4
    largest_share = 0.7

    def selected(self, asked: Select) -> Select:
        return "loss" if asked == "loss" else "average_precision"  # Most windows are background, so accuracy is no use.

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
        return {self.score: mean_average_precision(logits, targets)}
