"""Fitting a pooled readout in closed form, and turning its scores into probabilities that mean what they say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from petl_methods.readouts import Head, fit_ridge, held_out_scores
from torch import Tensor

from sonar_cls.training.folds import fair_sample
from sonar_cls.training.losses import balancing_weights, losses
from sonar_cls.training.segments import Segments

PENALTIES = (0.01, 0.04, 0.15, 0.6, 2.5)
# Choices are made on at most this many segments, since each costs the cube of their number.
SAMPLE_SIZE = 2000
# Weak priors on the logit's scale (its logarithm, per deviation of the scores) and shift. Without them, scores that
# separate a few segments perfectly would be called certain.
_USUAL_LOG_SCALE, _LOG_SCALE_DEVIATION = 0.5, 1.0
_SHIFT_DEVIATION = 0.5


def calibration(scores: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The (classes,) scale and shift that make held-out ridge scores the likeliest logits."""
    scores, targets, classes = scores.double(), targets.double(), scores.shape[1]
    centre = scores.mean().expand(classes)
    spread = (scores - centre).square().mean().sqrt().clamp(min=1e-9)
    log_scale = torch.full(spread.shape, _USUAL_LOG_SCALE, dtype=torch.float64, requires_grad=True)
    shift, equal = torch.zeros(classes, dtype=torch.float64, requires_grad=True), torch.ones(classes)
    optimizer = torch.optim.LBFGS([log_scale, shift], max_iter=200, line_search_fn="strong_wolfe", history_size=20)
    standard = (scores - centre) / spread

    def cost() -> Tensor:
        optimizer.zero_grad()
        total = losses(standard * log_scale.exp() + shift, targets, equal) @ weights.double()
        total = total + ((log_scale - _USUAL_LOG_SCALE) / _LOG_SCALE_DEVIATION).square().sum() / 2
        total = total + (shift / _SHIFT_DEVIATION).square().sum() / 2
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
    targets, weights = sample.targets, torch.from_numpy(stands_for).float()
    class_weights = balancing_weights(targets)
    penalties, results = PENALTIES if penalty is None else (penalty,), []
    for each, scores in zip(penalties, held_out_scores(vectors, targets, folds, penalties), strict=True):
        scale, shift = calibration(scores, targets, weights)
        own = losses(logits := scores * scale + shift, targets, class_weights) * weights
        results.append(CrossValidated(each, logits, own / (targets @ class_weights * weights).mean()))
    return min(results, key=lambda result: result.losses.mean().item())


def fit_readout(
    vectors: Callable[[np.ndarray], Tensor],
    segments: Segments,
    rows: np.ndarray,
    folds: np.ndarray,
    validation: np.ndarray | None,
    penalty: float | None,
    balanced: bool,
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
    """
    if penalty is None:
        picked, stands_for = fair_sample(segments, rows, SAMPLE_SIZE)
        sample = segments.subset(rows[picked])
        penalty = cross_validated(vectors(rows[picked]), sample, folds[picked], stands_for, None).penalty
    targets = segments.targets[rows]
    held_out = np.ones(len(rows), bool) if validation is None else validation
    learns, folds = (held_out, folds) if validation is None else (~validation, np.full(len(rows), -1))
    ridge = fit_ridge(lambda positions: vectors(rows[positions]), targets, folds, learns, penalty)
    known = targets[held_out]
    class_weights = balancing_weights(known) if balanced else torch.ones(known.shape[1])
    scale, shift = calibration(ridge.scores[held_out], known, known @ class_weights)
    with torch.no_grad():
        ridge.head.weight.mul_(scale)
        ridge.head.bias.mul_(scale).add_(shift)
    return ridge.head, penalty, ridge.scores[held_out] * scale + shift
