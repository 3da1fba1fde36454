"""The head in closed form: ridges from means of tokens around a moment to each class's curves and context."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from torch import Tensor

from sonar_cls.models.centres.decoder import CONTEXT_REACH, CURVES, TERMS, Rule, pool_edges, running_sums
from sonar_cls.models.centres.head import ROWS_AT_ONCE, Features, Part, split_rows
from sonar_cls.results.window_precision import window_targets
from sonar_cls.training.detection.takes import Take, as_if_reviewed

EVERY_FOLD = -1
PENALTY = 4.0
# Context has more features than rows, and a broader target.
_CONTEXT_PENALTY_SHARE = 0.25
_EXAMPLES, _CONTEXT_EXAMPLES = 128, 1024
# Beyond these many, moments are drawn at random and weighted. Background is always thinned by half.
_MARKED_ROWS, _BACKGROUND_ROWS, _LENGTH_ROWS, _SAMPLED_TOKENS = 12_000, 16_000, 1500, 20_000
# Audio that nobody went through is fitted more than once, and while a person waits to judge the next finds.
_UNHEARD_ROWS = 8500


@dataclass(frozen=True)
class Fit:
    """A head's `parts` and `rules`, whose weights are not yet calibrated.

    `heights` is (classes, 2): what it gives its own events, for the curves "centre" and "inside".
    """

    parts: list[Part]
    rules: list[Rule]
    heights: np.ndarray


def fitted(
    takes: Sequence[Take], folds: np.ndarray, rules: Mapping[str, Rule], penalty: float, has_context: bool
) -> dict[int, Fit]:
    """By fold, the head that has learnt nothing from it; and under `EVERY_FOLD`, the one that has learnt from all.

    Args:
        takes: The audio to learn from.
        folds: (takes, stretches). A stretch whose fold is negative is never held out.
        rules: By class, with its length and step.
        penalty: On standardised features whose length is about 1.
        has_context: Whether each class's score may draw on the second around it, which tells classes apart.
    """
    classes, held_out = list(rules), [*np.unique(folds[folds >= 0]).tolist(), EVERY_FOLD]
    fits = {fold: Fit([], list(rules.values()), np.zeros((len(classes), 2))) for fold in held_out}
    folds = np.where(folds < 0, EVERY_FOLD - 1, folds)
    by_scale = defaultdict(list)
    for label, rule in rules.items():
        by_scale[rule.length, rule.step].append(label)
    for (length, step), labels in by_scale.items():
        rows = _centre_rows(takes, folds, labels, length, step)
        places = [classes.index(label) for label in labels]
        columns = np.add.outer(np.arange(TERMS - 1).reshape(-1, len(CURVES)), np.multiply(places, TERMS))
        for fold, solution in _ridges(rows, rows.targets[:, :2].flatten(1), held_out, penalty).items():
            weights = torch.cat([solution, _length_ridges(rows, fold, penalty)], dim=1)
            fits[fold].parts.append(rows.part(weights[:-1], columns))
            heights = _heights(rows, solution, fold)
            for place, biases, own in zip(places, weights[-1].view(len(CURVES), -1).T.tolist(), heights, strict=True):
                fits[fold].rules[place] = replace(fits[fold].rules[place], biases=[*biases, 0.0])
                fits[fold].heights[place] = own
    if has_context:
        rows = _context_rows(takes, folds, classes)
        for fold, solution in _ridges(rows, rows.targets, held_out, penalty * _CONTEXT_PENALTY_SHARE).items():
            fits[fold].parts.append(rows.part(solution[:-1], TERMS * np.arange(1, len(classes) + 1) - 1))
            for place, (rule, bias) in enumerate(zip(fits[fold].rules, solution[-1].tolist(), strict=True)):
                fits[fold].rules[place] = replace(rule, biases=[*rule.biases[:-1], bias])
    return fits


@dataclass(frozen=True)
class _Rows:
    """Moments to learn from. `inputs` are their pools' mean features, less `means` and times `scales`, and then a 1.

    Attributes:
        weights: How many moments each stands for.
        input_folds: The fold that each input's example came from, if it has one. It is hidden while that is held out.
    """

    features: Features
    inputs: Tensor
    means: Tensor
    scales: Tensor
    targets: Tensor
    weights: Tensor
    folds: np.ndarray
    input_folds: np.ndarray

    def part(self, solution: Tensor, columns: np.ndarray) -> Part:
        """`solution` is (pools * features, outputs), and `columns` has the place of each pool's outputs."""
        weights = solution.view(*self.means.shape, -1) * self.scales[..., None]
        biases = -(self.means[:, None] @ weights).flatten()
        arrays = weights.transpose(0, 1).flatten(1).numpy(), biases.numpy(), columns.ravel()
        return Part(self.features.mean, self.features.scale, self.features.examples, *arrays)


# A take's moments, with their targets and their weights.
_Chosen = tuple[np.ndarray, np.ndarray, np.ndarray]


def _centre_rows(takes: Sequence[Take], folds: np.ndarray, labels: Sequence[str], length: float, step: int) -> _Rows:
    random, total = np.random.default_rng(0), sum(take.is_live.sum() for take in takes) / step
    marked = sum(np.maximum(np.diff(take.marks("present", *labels)), length).sum() for take in takes) / step
    marked_share = min(1.0, _MARKED_ROWS / max(marked, 1))

    def chosen(take: Take) -> _Chosen:
        at = np.arange(0, len(take.rows) + 1, step)
        targets = np.stack([take.curves(label, at, length, step) for label in labels], axis=2)
        is_near = targets[:, 0].max(axis=1) > 0.1
        is_judged = is_near | take.touches(at, 0, "absent", *labels)
        is_known = is_near | ~take.touches(at, length / 2, "unknown", "", *labels)
        background = _BACKGROUND_ROWS if take.entry.is_reviewed else _UNHEARD_ROWS
        share = np.where(is_judged, marked_share, min(0.5, background / total))
        is_heard = np.r_[take.is_live, False][at] | np.r_[False, take.is_live][at]
        kept = is_known & is_heard & (random.random(len(at)) < share)
        return at[kept], targets[kept], 1 / share[kept]

    return _rows(takes, folds, labels, _EXAMPLES, pool_edges(length), chosen)


def _context_rows(takes: Sequence[Take], folds: np.ndarray, classes: Sequence[str]) -> _Rows:
    random, step = np.random.default_rng(0), CONTEXT_REACH // 2
    total = sum(len(take.rows) for take in takes) / step

    def chosen(take: Take) -> _Chosen:
        at = np.arange(min(step, len(take.rows) // 2), max(len(take.rows), 1), step)
        starts, seconds = take.entry.start + (at - CONTEXT_REACH) * take.token_seconds, take.token_seconds
        targets = window_targets(as_if_reviewed(take.entry), classes, starts, 2 * CONTEXT_REACH * seconds)
        targets = np.nan_to_num(targets)
        share = np.minimum(1.0, np.where(targets.any(axis=1), 4 * _MARKED_ROWS, _BACKGROUND_ROWS) / total)
        kept = take.is_live[at] & ~take.touches(at, 0, "unknown", "") & (random.random(len(at)) < share)
        return at[kept], targets[kept], 1 / share[kept]

    return _rows(takes, folds, classes, _CONTEXT_EXAMPLES, np.array([-CONTEXT_REACH, CONTEXT_REACH]), chosen)


def _rows(
    takes: Sequence[Take],
    folds: np.ndarray,
    labels: Sequence[str],
    examples: int,
    edges: np.ndarray,
    chosen: Callable[[Take], _Chosen],
) -> _Rows:
    features, example_folds = _features(takes, folds, labels, examples)
    moments, targets, weights = zip(*map(chosen, takes), strict=True)
    shape = (len(edges) - 1, len(features.mean) + len(example_folds))
    inputs, filled = np.ones((sum(map(len, moments)), shape[0] * shape[1] + 1), np.float32), 0
    for take, at in zip(takes, moments, strict=True):
        for some in (at[first : first + ROWS_AT_ONCE] for first in range(0, len(at), ROWS_AT_ONCE)):
            inputs[filled : filled + len(some), :-1] = _pooled(take, features, some, edges).reshape(len(some), -1)
            filled += len(some)
    values = inputs[:, :-1]
    is_silent = np.isnan(values)
    values[is_silent] = 0
    means = (values.sum(axis=0, dtype=float) / np.maximum(len(values) - is_silent.sum(axis=0), 1)).astype(np.float32)
    values -= means
    values[is_silent] = 0
    deviations = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    scales = 1 / deviations.clip(max(0.01 * float(np.median(deviations)), 1e-5)) / len(means) ** 0.5
    values *= scales
    never = EVERY_FOLD - 1
    return _Rows(
        features,
        torch.from_numpy(inputs),
        torch.from_numpy(means).view(shape),
        torch.from_numpy(scales).view(shape),
        torch.from_numpy(np.concatenate(targets)),
        torch.from_numpy(np.concatenate(weights)).float(),
        np.concatenate([own[take.stretch_of(at)] for own, take, at in zip(folds, takes, moments, strict=True)]),
        np.r_[np.tile(np.r_[np.full(len(features.mean), never), example_folds], shape[0]), never],
    )


def _features(
    takes: Sequence[Take], folds: np.ndarray, labels: Sequence[str], most: int
) -> tuple[Features, np.ndarray]:
    """With up to `most` examples, as many from each event as from any other, and each one's fold."""
    random, thinning = np.random.default_rng(0), 1 + sum(len(take.rows) for take in takes) // _SAMPLED_TOKENS
    sample = np.concatenate([take.rows[np.flatnonzero(take.is_live)[::thinning]] for take in takes])
    tokens = split_rows(sample)[0]
    mean, scale = tokens.mean(axis=0), 1 / np.maximum(tokens.std(axis=0), 1)
    candidates = []
    for index, take in enumerate(takes):
        is_live = take.is_live
        for start, end in np.clip(take.marks("present", *labels), 0, len(is_live) - 1).astype(int):
            places = random.permutation(start + np.flatnonzero(is_live[start : end + 1]))[:most]
            candidates += [(turn + random.random(), index, place) for turn, place in enumerate(places.tolist())]
    picked = sorted(candidates)[:most]
    rows = np.array([takes[index].rows[place] for _, index, place in picked], np.uint8).reshape(-1, sample.shape[1])
    examples = (split_rows(rows)[0] - mean) * scale
    examples /= np.linalg.norm(examples, axis=1, keepdims=True) + 1e-6
    own = [folds[index, takes[index].stretch_of(np.array(place))] for _, index, place in picked]
    return Features(mean, scale, examples.T.copy()), np.array(own, int)


def _pooled(take: Take, features: Features, at: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(moments, pools, features), which are NaN where a pool has no signal."""
    cuts, places = np.unique(np.clip(at[:, None] + edges, 0, len(take.rows)), return_inverse=True)
    sums, so_far = np.zeros((len(cuts), len(features.mean) + features.examples.shape[1] + 1)), 0.0
    for first in range(cuts[0], cuts[-1], ROWS_AT_ONCE):
        tokens, spectra = split_rows(take.rows[first : min(first + ROWS_AT_ONCE, cuts[-1])])
        is_live = spectra[:, -1:] > 0
        running = running_sums(np.hstack([features.of(tokens) * is_live, is_live]))
        own = slice(*np.searchsorted(cuts, [first, first + len(tokens) + 1]))
        sums[own], so_far = running[cuts[own] - first] + so_far, running[-1] + so_far
    totals, places = np.empty((len(at), len(edges) - 1, sums.shape[1]), np.float32), places.reshape(len(at), -1)
    for pool in range(len(edges) - 1):
        totals[:, pool] = sums[places[:, pool + 1]] - sums[places[:, pool]]
    return totals[..., :-1] / np.where(totals[..., -1:] > 0.5, totals[..., -1:], np.nan)


def _ridges(rows: _Rows, targets: Tensor, held_out: Sequence[int], penalty: float) -> dict[int, Tensor]:
    """By the fold that is held out, (inputs, targets). The last row is the bias, which is not penalised."""

    inputs, count, solutions = rows.inputs.numpy(), rows.inputs.shape[1], {}

    def products(fold: int) -> np.ndarray:
        """Of the inputs and the targets with each other. numpy knows these to be symmetric, and torch does not."""
        total, own = np.zeros((count + targets.shape[1],) * 2, np.float32), np.flatnonzero(rows.folds == fold)
        for some in (own[first : first + ROWS_AT_ONCE] for first in range(0, len(own), ROWS_AT_ONCE)):
            both = np.hstack([inputs[some], targets[some].numpy()])
            both *= np.sqrt(rows.weights[some, None].numpy())
            total += both.T @ both
        return total[:, :count]

    each = {fold: products(fold) for fold in np.unique(rows.folds).tolist()}
    total = np.empty((count + targets.shape[1], count))
    for fold in held_out:
        total[:] = 0
        for own in (own for other, own in each.items() if other != fold):
            total += own
        hidden = np.flatnonzero(rows.input_folds == fold)
        total[:, hidden] = total[hidden] = 0
        # The factor outweighs what rounding has done to the products.
        np.fill_diagonal(total[:count], total.diagonal() * (1 + 1e-4) + ([penalty] * (count - 1) + [1e-6]))
        factor = cho_factor(total[:count].T, overwrite_a=True, check_finite=False)
        solutions[fold] = torch.from_numpy(cho_solve(factor, total[count:].T, check_finite=False)).float()
    return solutions


def _length_ridges(rows: _Rows, fold: int, penalty: float) -> Tensor:
    """(inputs, classes), each from the moments near that class's centres alone."""
    solution = torch.zeros(rows.inputs.shape[1], rows.targets.shape[2])
    for column in range(solution.shape[1]):
        near = np.flatnonzero((rows.targets[:, 0, column] > 0.5).numpy() & (rows.folds != fold))
        if len(near := near[:: 1 + len(near) // _LENGTH_ROWS]):
            inputs, lengths = (
                rows.inputs[near] * torch.from_numpy(rows.input_folds != fold),
                rows.targets[near, 2, column],
            )
            centred = inputs - inputs.mean(dim=0)
            products = centred @ centred.T + penalty * torch.eye(len(near))
            solution[:, column] = centred.T @ torch.linalg.solve(products, lengths - lengths.mean())
            solution[-1, column] = lengths.mean() - inputs.mean(dim=0) @ solution[:, column]
    return solution


def _heights(rows: _Rows, solution: Tensor, fold: int) -> np.ndarray:
    """(classes, 2) the mean of the first two curves near the centres that were learnt from."""
    near = (rows.targets[:, :1] > 0.8) * torch.from_numpy(rows.folds != fold)[:, None, None]
    some = near.any(dim=2)[:, 0]
    curves = (rows.inputs[some] @ solution).unflatten(1, (2, -1))
    return ((curves * near[some]).sum(dim=0) / near.sum(dim=0).clamp(min=1)).T.numpy()
