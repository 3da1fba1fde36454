"""How unlike the training items a vector is. A head's confidence cannot tell: far from them it only grows."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from petl_methods.readouts.ridge import standardising_head

# Of items like the training ones, but from other groups, about this share is past the cut.
REFUSED_SHARE = 0.05
# Fitting costs the cube of the items.
MOST_ITEMS = 1000
_DIRECTIONS = 128
# Added to each variance of the standardised features, since few items cannot show every way in which others vary.
_ADDED_VARIANCE = 0.1


class Familiarity(nn.Module):
    """Vectors (batch, features) -> (batch,) Mahalanobis distances, scaled so that above 1 is unfamiliar.

    `Familiarity(**state_dict)` makes it again.
    """

    mean: Tensor
    scale: Tensor
    directions: Tensor
    cut: Tensor

    def __init__(self, mean: Tensor, scale: Tensor, directions: Tensor, cut: Tensor) -> None:
        super().__init__()
        for name, tensor in {"mean": mean, "scale": scale, "directions": directions, "cut": cut}.items():
            self.register_buffer(name, tensor.float().contiguous())

    def forward(self, vectors: Tensor) -> Tensor:
        with torch.autocast(vectors.device.type, enabled=False):
            standard = (vectors.float() - self.mean) * self.scale
            usual = (standard @ self.directions).square().sum(dim=1)
            return (standard.square().sum(dim=1) - usual).relu().sqrt() / self.cut


def fit_familiarity(vectors: Tensor, folds: np.ndarray, untrained: np.ndarray | None = None) -> Familiarity:
    """Fits to a sample of about `MOST_ITEMS` at most, and sets the cut on folds that are held out in turn.

    Args:
        vectors: (items, features).
        folds: (items,) two or more folds, each of whole groups: an item's near copy would make it seem familiar.
        untrained: (items,) for a tuned network, the items that it did not learn from. Those that it did lie closer
            together than new ones will.
    """
    return fit_familiarities([vectors], folds, untrained)[0]


@torch.no_grad()
def fit_familiarities(views: Sequence[Tensor], folds: np.ndarray, untrained: np.ndarray | None) -> list[Familiarity]:
    """One for each view of the same items. It is the geometric mean of their outputs that is unfamiliar above 1."""
    views, distances = [each.float().cpu() for each in views], torch.ones(len(folds))
    for vectors, fold in itertools.product(views, np.unique(folds)):
        distances[folds == fold] *= _fitted(vectors[folds != fold])(vectors[folds == fold]) ** (1 / len(views))
    judges = [distances] if untrained is None or not untrained.any() else [distances, distances[untrained]]
    fitted = [_fitted(vectors) for vectors in views]
    for each in fitted:
        each.cut.fill_(max(1e-3, *(own.quantile(1 - REFUSED_SHARE).item() for own in judges)))
    return fitted


def _fitted(vectors: Tensor) -> Familiarity:
    """Each direction is as long as the share of a step along it that is excused."""
    head = standardising_head(vectors.__getitem__, np.arange(len(vectors)), 1)
    standard = head.standardised(vectors)
    squares, shares = (each[..., -_DIRECTIONS:] for each in torch.linalg.eigh((standard @ standard.T).double()))
    added = _ADDED_VARIANCE * len(vectors) / vectors.shape[1]
    directions = standard.T @ (shares / (squares.clamp(min=0) + added).sqrt()).float()
    return Familiarity(head.mean, head.scale, directions, torch.ones(()))
