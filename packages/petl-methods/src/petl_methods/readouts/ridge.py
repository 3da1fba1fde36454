"""Ridge regression with cross-validated scores, in time linear in the items once they outnumber the features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from petl_methods.readouts.head import Head

_ROWS_AT_ONCE = 1024
# A feature that hardly varies in training must not be magnified until its rounding errors decide.
_SMALLEST_DEVIATION = 0.01

Vectors = Callable[[np.ndarray], Tensor]


@dataclass(frozen=True)
class Ridge:
    """A fitted `head`, and (items, classes) `scores`, each from a fit that did not see the item's fold."""

    head: Head
    scores: Tensor


@torch.no_grad()
def fit_ridge(vectors: Vectors, targets: Tensor, folds: np.ndarray, learns: np.ndarray, penalty: float) -> Ridge:
    """Fits a head to `targets`. Only a matrix of the fewer of items and features is ever held, squared.

    Args:
        vectors: From item numbers to their (n, features), which are asked for a block at a time.
        targets: (items, classes).
        folds: (items,) each item's fold, from 0. Items of fold -1 are scored by the head itself.
        learns: (items,) whether the item is fitted to. The others are only scored.
        penalty: On the squared weights, against the summed squared error, with vectors of length about 1.
    """
    fitted = np.flatnonzero(learns)
    head = standardising_head(vectors, fitted, targets.shape[1])
    solve = _by_items if len(fitted) <= len(head.mean) else _by_features
    held_out = [*np.unique(folds[folds >= 0]).tolist(), -1]
    left_out = [folds[fitted] == fold if fold >= 0 else np.zeros(len(fitted), bool) for fold in held_out]
    fits = solve(lambda rows: head.standardised(vectors(fitted[rows])), targets[fitted].double(), left_out, penalty)
    scores = torch.empty(targets.shape)
    for fold, (weight, bias) in zip(held_out, fits, strict=True):
        head.weight.copy_(weight)
        head.bias.copy_(bias)
        for rows in _blocks(np.flatnonzero(folds == fold)):
            scores[rows] = head(vectors(rows))
    return Ridge(head, scores)


@torch.no_grad()
def held_out_scores(vectors: Tensor, targets: Tensor, folds: np.ndarray, penalties: Sequence[float]) -> Tensor:
    """(penalties, items, classes): `fit_ridge`'s scores for each penalty, of a few thousand (items, features)."""
    features = standardising_head(vectors.__getitem__, np.arange(len(vectors)), 1).standardised(vectors)
    products, targets = (features @ features.T).double(), targets.double()
    scores = torch.empty(len(penalties), *targets.shape)
    for fold in np.unique(folds):
        kept, held = torch.from_numpy(folds != fold), torch.from_numpy(folds == fold)
        among, across = products[kept][:, kept], products[held][:, kept]
        for each, penalty in zip(scores, penalties, strict=True):
            coefficients, bias = _dual(among, targets[kept], penalty)
            each[held] = (across @ coefficients + bias).float()
    return scores


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def standardising_head(vectors: Vectors, rows: np.ndarray, classes: int) -> Head:
    head = Head(vectors(rows[:1]).shape[1], classes)
    moments = torch.zeros(2, len(head.mean), dtype=torch.float64)
    for block in (vectors(each).double() for each in _blocks(rows)):
        moments += torch.stack([block.sum(dim=0), block.square().sum(dim=0)])
    mean, square = moments / len(rows)
    deviation = (square - mean.square()).clamp(min=0).sqrt()
    head.mean.copy_(mean)
    head.scale /= deviation.clamp(min=max(_SMALLEST_DEVIATION * deviation.median().item(), 1e-5))
    return head


def _solved(matrix: Tensor, right: Tensor, penalty: float) -> Tensor:
    """Overwrites `matrix`, which may be the largest thing in memory."""
    matrix.diagonal().add_(penalty)
    # Transposed, a symmetric matrix has the layout that LAPACK works on in place.
    factor = torch.linalg.cholesky(matrix.T, out=matrix.T)
    halfway = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, halfway, upper=True)


def _dual(products: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Each item's coefficients and the bias, which is not penalised: that makes the coefficients sum to zero."""
    solved = _solved(products.clone(), torch.cat([targets, torch.ones_like(targets[:, :1])], dim=1), penalty)
    bias = solved[:, :-1].sum(dim=0) / solved[:, -1].sum()
    return solved[:, :-1] - solved[:, -1:] * bias, bias


def _by_items(
    features_of: Vectors, targets: Tensor, left_out: Sequence[np.ndarray], penalty: float
) -> Iterator[tuple[Tensor, Tensor]]:
    features = torch.cat([features_of(rows) for rows in _blocks(np.arange(len(targets)))])
    products = features @ features.T
    for mask in left_out:
        kept = torch.from_numpy(np.flatnonzero(~mask))
        coefficients, bias = _dual(products[kept[:, None], kept].double(), targets[kept], penalty)
        yield features.T @ torch.zeros(targets.shape).index_copy(0, kept, coefficients.float()), bias


def _by_features(
    features_of: Vectors, targets: Tensor, left_out: Sequence[np.ndarray], penalty: float
) -> Iterator[tuple[Tensor, Tensor]]:
    width = features_of(np.arange(1)).shape[1]

    def add(sums: Sequence[Tensor], rows: np.ndarray, sign: int) -> None:
        for block in _blocks(rows):
            features = features_of(block)
            sums[0].add_(features.T @ features, alpha=sign)
            sums[1].add_(features.T.double() @ targets[block], alpha=sign)
            sums[2].add_(features.sum(dim=0), alpha=sign)

    totals = [torch.zeros(shape, dtype=torch.float64) for shape in ((width, width), (width, targets.shape[1]), width)]
    add(totals, np.arange(len(targets)), 1)
    sums = [torch.empty_like(total) for total in totals]
    for mask in left_out:
        products, with_targets, summed = (each.copy_(total) for each, total in zip(sums, totals, strict=True))
        add(sums, np.flatnonzero(mask), -1)
        mean, mean_target = summed / int((~mask).sum()), targets[torch.from_numpy(~mask)].mean(dim=0)
        weight = _solved(products.addr_(summed, mean, alpha=-1), with_targets - summed.outer(mean_target), penalty)
        yield weight, mean_target - mean @ weight
