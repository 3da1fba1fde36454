"""A classifier's loss and validation scores. Targets are (segments, classes), with a 1 for each one's class."""

import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores


def balancing_weights(targets: Tensor) -> Tensor:
    """(classes,) by which rare classes count for more."""
    counts = targets.double().sum(dim=0)
    return (counts.mean() / counts.clamp(min=1)).float()


def losses(logits: Tensor, targets: Tensor, class_weights: Tensor) -> Tensor:
    """(segments,) Their sum is to be divided by that of `targets @ class_weights`."""
    return F.cross_entropy(logits, targets * class_weights, reduction="none")


def accuracies(logits: Tensor, targets: Tensor) -> dict[str, float]:
    hits, *_, support = multiclass_stat_scores(logits, targets.argmax(1), logits.shape[1], average=None).double().T
    return {"accuracy": (hits.sum() / support.sum()).item(), "balanced_accuracy": (hits / support).nanmean().item()}
