"""Fitting a pooled readout in closed form, and turning its scores into probabilities that mean what they say."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from petl_methods.readouts import Head, Ridge, fit_ridge, held_out_scores
from torch import Tensor

from sonar_cls.training.folds import fair_sample
from sonar_cls.training.objectives import Objective
from sonar_cls.training.segments import Segments

PENALTIES = (0.01, 0.04, 0.15, 0.6, 2.5)
# Choices are made on at most this many segments, since each costs the cube of their number.
SAMPLE_SIZE = 2000
# Weak priors on the logit's scale (its logarithm, per deviation of the scores) and shift. Without them, scores that
# separate a few segments perfectly would be called certain.
_USUAL_LOG_SCALE, _LOG_SCALE_DEVIATION = 0.5, 1.0
_SHIFT_DEVIATION = {True: 0.5, False: 10.0}


def calibration(scores: Tensor, targets: Tensor, weights: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """The (classes,) scale and shift that make held-out ridge scores the likeliest logits."""
    scores, targets, classes = scores.double(), targets.double(), scores.shape[1]
    centre = scores.mean().expand(classes) if objective.is_exclusive else scores.mean(dim=0)
    spread = (scores - centre).square().mean(dim=None if objective.is_exclusive else 0).sqrt().clamp(min=1e-9)
    log_scale = torch.full(spread.shape, _USUAL_LOG_SCALE, dtype=torch.float64, requires_grad=True)
    shift, equal = torch.zeros(classes, dtype=torch.float64, requires_grad=True), torch.ones(classes)
    optimizer = torch.optim.LBFGS([log_scale, shift], max_iter=200, line_search_fn="strong_wolfe", history_size=20)
    standard = (scores - centre) / spread

    def cost() -> Tensor:
        optimizer.zero_grad()
        total = objective.losses(standard * log_scale.exp() + shift, targets, equal) @ weights.double()
        total = total + ((log_scale - _USUAL_LOG_SCALE) / _LOG_SCALE_DEVIATION).square().sum() / 2
        total = total + (shift / _SHIFT_DEVIATION[objective.is_exclusive]).square().sum() / 2
        (total := total / weights.sum().sqrt()).backward()
        return total

    with torch.enable_grad():
        optimizer.step(cost)
    scale = (log_scale.detach().exp() / spread).expand(classes)
    return scale.float(), (shift.detach() - centre * scale).float()


@dataclass(frozen=True)
class CrossValidated:
    """The best penalty for some features, with each segment's held-out logits and weighted loss under it."""

    penalty: float
    logits: Tensor
    losses: Tensor


def cross_validated(
    vectors: Tensor, sample: Segments, folds: np.ndarray, stands_for: np.ndarray, penalty: float | None
) -> CrossValidated:
    """Losses are scaled so that they average to the loss of all the segments that the sample stands for."""
    objective, targets, weights = sample.objective, sample.targets, torch.from_numpy(stands_for).float()
    class_weights = objective.class_weights(targets)
    penalties, results = PENALTIES if penalty is None else (penalty,), []
    for each, scores in zip(penalties, held_out_scores(vectors, targets.nan_to_num(), folds, penalties), strict=True):
        scale, shift = calibration(scores, targets, weights, objective)
        losses = objective.losses(logits := scores * scale + shift, targets, class_weights) * weights
        results.append(
            CrossValidated(each, logits, losses / (objective.weights(targets, class_weights) * weights).mean())
        )
    return min(results, key=lambda result: result.losses.mean().item())


def fit_readout(
    vectors: Callable[[np.ndarray], Tensor],
    segments: Segments,
    rows: np.ndarray,
    folds: np.ndarray,
    validation: np.ndarray | None,
    penalty: float | None,
    balanced: bool,
    unlabelled: Tensor | None = None,
) -> tuple[Head, float, Tensor]:
    """A calibrated head, its penalty, and the held-out logits of `validation` or, without that, of all `rows`.

    Args:
        vectors: From rows of `segments` to their embeddings.
        segments: All of the run's.
        rows: Those of train and validation.
        folds: The fold of each of `rows`.
        validation: A mask of the `rows` that only calibrate. With None the head learns from all of them, and
            cross-validation calibrates.
        penalty: None to choose it.
        balanced: Calibrate as if the classes were equally common.
        unlabelled: Embeddings of audio whose classes are not known. The head learns to vary little over them.
    """
    if penalty is None:
        picked, stands_for = fair_sample(segments, rows, SAMPLE_SIZE)
        sample = segments.subset(rows[picked])
        penalty = cross_validated(vectors(rows[picked]), sample, folds[picked], stands_for, None).penalty
    targets, usable, objective = segments.targets[rows], segments.is_usable[rows], segments.objective
    held_out = np.ones(len(rows), bool) if validation is None else validation
    learns, folds = (usable, folds) if validation is None else (usable & ~validation, np.full(len(rows), -1))
    fit = fit_ridge if unlabelled is None else partial(_fit_beside, unlabelled)
    ridge = fit(lambda positions: vectors(rows[positions]), targets.nan_to_num(), folds, learns, penalty)
    known = targets[held_out & usable]
    class_weights = objective.class_weights(known) if balanced else torch.ones(known.shape[1])
    scale, shift = calibration(
        ridge.scores[held_out & usable], known, objective.weights(known, class_weights), objective
    )
    with torch.no_grad():
        ridge.head.weight.mul_(scale)
        ridge.head.bias.mul_(scale).add_(shift)
    return ridge.head, penalty, ridge.scores[held_out] * scale + shift


def _fit_beside(
    unlabelled: Tensor,
    vectors: Callable[[np.ndarray], Tensor],
    targets: Tensor,
    folds: np.ndarray,
    learns: np.ndarray,
    penalty: float,
) -> Ridge:
    """Moved to the labelled rows' mean, and given their mean target, the others count only by their spread."""
    count, extra, learnt = len(targets), len(unlabelled), np.flatnonzero(learns)
    centre = torch.stack([vectors(rows).sum(dim=0) for rows in np.array_split(learnt, 1 + count // SAMPLE_SIZE)]).sum(
        dim=0
    )
    moved = unlabelled - unlabelled.mean(dim=0) + centre / len(learnt)

    def either(positions: np.ndarray) -> Tensor:
        # Positions come in rising order.
        own = positions[positions < count]
        return torch.cat([*([vectors(own)] if len(own) else []), moved[positions[len(own) :] - count]])

    targets = torch.cat([targets, targets[learnt].mean(dim=0).expand(extra, -1)])
    ridge = fit_ridge(either, targets, np.r_[folds, np.full(extra, -1)], np.r_[learns, np.ones(extra, bool)], penalty)
    return Ridge(ridge.head, ridge.scores[:count])
