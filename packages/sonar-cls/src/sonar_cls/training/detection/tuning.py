"""Tuning a backbone under the head, as the shared training loop sees it.

An item is one chunk, so the pools here reach no further than a chunk does. The tuning starts from a ridge on such
pools. When it ends, the whole head is fitted to the tuned tokens.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import audiofeat
import numpy as np
import petl_methods as petl
import torch
from petl_methods.experiment.training import Placement, map_batches
from torch import Tensor

from sonar_cls.models.centres.blocks import blocks_of
from sonar_cls.models.centres.decoder import POOLS, Rule, pool_edges
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.sounds import Sound
from sonar_cls.results.window_precision import mean_average_precision
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.training.detection.fitting import PENALTY
from sonar_cls.training.detection.takes import Take

# Of chunks with events, for training and for validation each. As many again are background.
_MOST_CHUNKS, _FEWEST_BACKGROUND = 2000, 100
_START_CHUNKS, _EXAMPLE_CHUNKS, _BATCH = 400, 32, 32
_LONGEST_POOL = 16
# Tokens are whole numbers of about this size.
_TOKEN_DEVIATION = 12.7


@dataclass(frozen=True)
class _Chunks:
    """Each backbone's features, and (chunks, tokens, classes) bumps, which are NaN where nothing is known."""

    features: list[Tensor]
    bumps: Tensor


class Tuning:
    """Attaches the settings' method to `model`. Stretches whose `folds` are 0 validate, and the others train."""

    def __init__(
        self,
        model: Tokeniser,
        takes: Sequence[Take],
        folds: np.ndarray,
        rules: Mapping[str, Rule],
        settings: TrainSettings,
    ) -> None:
        self.model, self._placement = model.cpu(), Placement.of(settings.hardware)
        self._train, self._validation = (_chunks(model, takes, own, rules, settings) for own in (folds < 0, folds == 0))
        self.items, self._variance = len(self._train.bumps), max(float(np.nanvar(self._train.bumps.numpy())), 1e-4)
        self._pools = torch.stack(
            [_pools(min(rule.length, _LONGEST_POOL), model.layout.kept) for rule in rules.values()]
        )
        order = np.random.default_rng(settings.seed).permutation(self.items)
        example = [each[order[:_EXAMPLE_CHUNKS]] for each in self._train.features]
        petl.attach(model, settings.method, train=model.trained_whole, example=lambda own: own.tokens(example))
        self._start(order[:_START_CHUNKS], settings.penalty or PENALTY)

    def weight(self, indices: np.ndarray) -> float:
        return float(len(indices))

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        return self._train.bumps[indices], *(each[indices] for each in self._train.features)

    def loss(self, *batch: Tensor) -> Tensor:
        return self._losses(self._heights(batch[1:]), batch[0]).sum()

    def validate(self) -> dict[str, float]:
        features, bumps, device = self._validation.features, self._validation.bumps, self._placement.device
        with self._placement.evaluating(self.model):
            batches = map_batches(
                np.arange(len(bumps)), _BATCH, lambda own: self._heights([e[own].to(device) for e in features]).cpu()
            )
        heights = torch.cat(batches)
        truth = torch.where(bumps > 0.5, 1.0, torch.where(bumps < 0.1, 0.0, torch.nan))
        precision = mean_average_precision(heights.flatten(0, 1), truth.flatten(0, 1))
        return {"loss": self._losses(heights, bumps).mean().item(), "average_precision": precision}

    def _scaled(self, features: Sequence[Tensor]) -> Tensor:
        """So that a moment's pools together have a length of about 1."""
        return self.model.tokens(features) / (_TOKEN_DEVIATION * (POOLS * self.model.width) ** 0.5)

    def _heights(self, features: Sequence[Tensor]) -> Tensor:
        tokens = self._scaled(features)
        with torch.autocast(tokens.device.type, enabled=False):
            terms = self.model.head(tokens).unflatten(2, (-1, POOLS))
            return torch.einsum("cpmt,btcp->bmc", self._pools.to(tokens.device), terms)

    def _losses(self, heights: Tensor, bumps: Tensor) -> Tensor:
        return ((heights - bumps.nan_to_num()) * ~bumps.isnan()).square().mean(dim=(1, 2)) / self._variance

    def _start(self, indices: np.ndarray, penalty: float) -> None:
        head, device = self.model.head, self._placement.device
        with self._placement.evaluating(self.model):
            batches = np.array_split(indices, -(-len(indices) // _BATCH))
            tokens = torch.cat(
                [self._scaled([e[own].to(device) for e in self._train.features]).cpu() for own in batches]
            )
        self.model.cpu()
        tokens, bumps = (
            torch.cat([tokens, torch.ones_like(tokens[..., :1])], 2),
            self._train.bumps[indices].nan_to_num(),
        )
        kinds, kind_of = self._pools.unique(dim=0, return_inverse=True)
        for kind, pools in enumerate(kinds):
            inputs = torch.einsum("pmt,btw->bmpw", pools, tokens).flatten(2).flatten(0, 1)
            products = (inputs.T @ inputs).double() + penalty * torch.eye(inputs.shape[1])
            solution = torch.linalg.solve(products, (inputs.T @ bumps[..., kind_of == kind].flatten(0, 1)).double())
            own, by_pool = (kind_of == kind).repeat_interleave(POOLS), solution.T.reshape(-1, tokens.shape[2]).float()
            head.weight.data[own], head.bias.data[own] = by_pool[:, :-1], by_pool[:, -1]


def _pools(length: float, tokens: int) -> Tensor:
    """(POOLS, moments, tokens), whose rows take the mean of as much of each pool as lies in the chunk."""
    edges, apart = torch.from_numpy(pool_edges(length)), torch.arange(tokens) - torch.arange(tokens)[:, None]
    inside = ((apart >= edges[:-1, None, None]) & (apart < edges[1:, None, None])).float()
    return inside / inside.sum(dim=2, keepdim=True).clamp(min=1)


def _chunks(
    model: Tokeniser, takes: Sequence[Take], wanted: np.ndarray, rules: Mapping[str, Rule], settings: TrainSettings
) -> _Chunks:
    """Of the (takes, stretches) that are `wanted`: those that hold events, and a sample of the others."""
    layout, random, by_kind = model.layout, np.random.default_rng(0), ([], [])  # type: ignore[var-annotated]
    for index, take in enumerate(takes):
        middles, reach = np.arange(layout.kept / 2, len(take.rows) + layout.kept / 2, layout.kept), layout.kept / 2
        is_marked = take.touches(middles, reach, "present", *rules) | take.touches(middles, reach, "absent", *rules)
        is_usable = wanted[index, take.stretch_of(middles)] & (is_marked | take.is_live[:: layout.kept])
        for chunk in np.flatnonzero(is_usable).tolist():
            by_kind[int(is_marked[chunk])].append((index, chunk))
    counts = max(min(len(by_kind[1]), _MOST_CHUNKS), _FEWEST_BACKGROUND), _MOST_CHUNKS
    picked = {own[i] for own, most in zip(by_kind, counts, strict=True) for i in random.permutation(len(own))[:most]}
    features, bumps = [], []
    for index in sorted({index for index, _ in picked}):
        take, done = takes[index], 0
        sound = Sound.of(audiofeat.Clip(take.entry.path, take.entry.start, take.entry.end), feature_settings(settings))
        for block in blocks_of(sound, layout):
            count = block.new.stop - block.new.start
            if own := [place for place in range(count) if (index, done + place) in picked]:
                features.append([each[own] for each in model.prepared(torch.from_numpy(block.samples), block.new)])
                bumps += [_bumps(take, (done + place) * layout.kept + np.arange(layout.kept), rules) for place in own]
            done += count
    return _Chunks([torch.cat(each) for each in zip(*features, strict=True)], torch.from_numpy(np.stack(bumps)))


def _bumps(take: Take, at: np.ndarray, rules: Mapping[str, Rule]) -> np.ndarray:
    bumps = np.stack([take.curves(label, at, rule.length, 1)[:, 0] for label, rule in rules.items()], axis=1)
    is_live = (at < len(take.rows)) & (take.rows[np.minimum(at, len(take.rows) - 1), -1] > 0)
    is_known = is_live & ~take.touches(at, 0, "unknown", "", *rules)
    return np.where(is_known[:, None], bumps, np.float32("nan"))
