"""The search among frozen backbones: speed, level, depth, pooling, joins and the penalty, from stored embeddings."""

import copy
import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.models.stored_rows import Store, some_poolings
from sonar_cls.settings import NO_BACKBONE, POOLINGS, USUAL_POOLINGS, TrainSettings, joined_backbones
from sonar_cls.training.automatic.budget import Budget, Trial, lead
from sonar_cls.training.automatic.describing import described
from sonar_cls.training.automatic.trial_segments import TrialSegments
from sonar_cls.training.losses import accuracies
from sonar_cls.training.readout_fit import PENALTIES, cross_validated

logger = logging.getLogger(__name__)

_PLAINLY_WORSE = 3  # standard errors
# From this many on, a tie is good evidence, and the cheaper model is taken.
SEGMENTS_TO_ECONOMISE = 1000

Depths = Sequence[tuple[str, int]]


class Backbones:
    """The backbones to try, whole, by name. `fixed` has the depth of those that the user cut."""

    def __init__(self, backbones: dict[str, audiofeat.Backbone], fixed: dict[str, int]) -> None:
        self.backbones, self.fixed = backbones | {NO_BACKBONE: audiofeat.load_backbone(NO_BACKBONE)}, fixed
        self.names = list(backbones)

    def depths(self, name: str) -> tuple[int, int, int]:
        """A quarter of its blocks, half of them, and all."""
        blocks = len(self.backbones[name].layers)
        return (self.fixed[name],) * 3 if name in self.fixed else (math.ceil(blocks / 4), math.ceil(blocks / 2), blocks)

    def cut(self, name: str, blocks: int) -> audiofeat.Backbone:
        """It shares the whole one's weights."""
        whole = self.backbones[name]
        cut = copy.copy(whole)
        cut._modules = dict(whole._modules) | {"layers": whole.layers[:blocks]}
        return cut

    def are_tunable(self, trial: Trial) -> bool:
        names = audiofeat.backbone_names(str(trial.settings.backbone))
        return all(self.backbones[name].is_tunable for name, _ in names)

    def fits(self, name: str, samples: int) -> bool:
        fewest, most = self.backbones[name].lengths
        return fewest <= samples <= most


class FrozenSearch:
    """Stage by stage, each from the best of the last. What the settings give is not searched."""

    def __init__(
        self, sample: TrialSegments, candidates: Backbones, settings: TrainSettings, budget: Budget, progress: bool
    ) -> None:
        self.sample, self.candidates, self.settings, self.budget = sample, candidates, settings, budget
        self.progress, self.trials = progress, list[Trial]()
        self._embedded: dict[tuple[str, int | None, str | None], tuple[int, Tensor]] = {}

    def run(self, rates: Sequence[int]) -> list[Trial]:
        first, *others = self.candidates.names
        probe = [(first, self.candidates.depths(first)[1])]
        start = replace(self.settings, method="linear", refit=True, level=self.settings.level or "ignore")
        start = replace(start, readout=self.settings.readout or USUAL_POOLINGS)
        speeds = self._speeds(probe, start, rates)
        if not speeds:
            raise InputError(f"no backbone could be tried: {self.budget.skipped[-1]}. Change segment_seconds.")
        best = self._best(speeds)
        if self.settings.level is None:
            best = self._best([best, self._try(probe, replace(best.settings, level="flatten"))])
        each_best = [self._deepened(first, best)]
        for name in others:
            if half := self._try([(name, self.candidates.depths(name)[1])], best.settings):
                each_best.append(self._deepened(name, half))
        joins = [pair for count in range(2, len(each_best) + 1) for pair in itertools.combinations(each_best, count)]
        for joined in joins:
            self._try([each for trial in joined for each in self._depths_of(trial)], best.settings)
        best = min(self.trials, key=lambda trial: trial.loss)
        if self.settings.readout is None:
            for readout in ("+".join(POOLINGS[:2]), "+".join(POOLINGS)):
                if readout != best.settings.readout:
                    self._try(self._depths_of(best), replace(best.settings, readout=readout))
        self._try([(NO_BACKBONE, 1)], best.settings)
        return self.trials

    def _speeds(self, probe: Depths, start: TrainSettings, rates: Sequence[int]) -> list[Trial]:
        """Outwards from the likeliest rate, in each direction until one is plainly worse than the best so far."""
        trials: list[Trial] = []
        given_up: set[bool] = set()
        for rate in rates:
            if (rate > rates[0]) not in given_up and (trial := self._try(probe, replace(start, sample_rate=rate))):
                trials.append(trial)
                if lead(min(trials, key=lambda each: each.loss), trial, self.sample.units) > _PLAINLY_WORSE:
                    given_up.add(rate > rates[0])
        return trials

    def _best(self, trials: Sequence[Trial | None]) -> Trial:
        """The first, which is the likeliest beforehand, unless another is clearly better."""
        first, *others = (trial for trial in trials if trial)
        best = min(others, key=lambda trial: trial.loss, default=first)
        return best if lead(best, first, self.sample.units) > 1 else first

    def _deepened(self, name: str, half: Trial) -> Trial:
        """All the blocks are worth their cost only if half of them clearly beat a quarter."""
        quarter, middle, whole = self.candidates.depths(name)
        tried = [half, self._try([(name, quarter)], half.settings) if quarter < middle else None]
        if middle < whole and (tried[1] is None or lead(half, tried[1], self.sample.units) > 1):
            tried.append(self._try([(name, whole)], half.settings))
        is_small = len(self.sample.segments) < SEGMENTS_TO_ECONOMISE
        return self._best([*tried[2:], *tried[:2]] if is_small else tried)

    def _depths_of(self, trial: Trial) -> Depths:
        return [(name, blocks or 1) for name, blocks in audiofeat.backbone_names(str(trial.settings.backbone))]

    def _try(self, depths: Depths, settings: TrainSettings) -> Trial | None:
        whole = self.candidates.backbones
        names = joined_backbones([(name, blocks if whole[name].is_tunable else None) for name, blocks in depths])
        settings = replace(settings, backbone=names, penalty=self.settings.penalty)
        samples, count = round(self.sample.segments.seconds * (settings.sample_rate or 0)), len(self.sample.segments)
        speed = whole[depths[0][0]].sample_rate / (settings.sample_rate or 1)
        what = f"{described(settings, speed)},"
        if not all(self.candidates.fits(name, samples) for name, _ in depths):
            self.budget.skipped.append(f"{what} cannot take a segment of {samples:,} samples")
            return None
        costs = {(name, blocks): self.candidates.cut(name, blocks).operations(samples) for name, blocks in depths}
        new = sum(cost for (name, blocks), cost in costs.items() if self._blocks_at_hand(name, settings) < blocks)
        total = count * new + 2 * len(PENALTIES) * count**3
        # The first and the baseline are always tried, so that there is something to choose and to compare it with.
        if self.trials and names != NO_BACKBONE and not self.budget.affords(total, what):
            return None
        self.budget.left -= total
        vectors = torch.cat([self._vectors(name, blocks, settings) for name, blocks in depths], dim=1)
        sample = self.sample
        result = cross_validated(vectors, sample.segments, sample.folds, sample.stands_for, settings.penalty)
        score = accuracies(result.logits, sample.segments.targets)["accuracy"]
        trial = Trial(replace(settings, penalty=result.penalty), result.losses, score, sum(costs.values()), speed)
        self.trials.append(self.budget.record(trial, "cross-validation"))
        return trial

    def _blocks_at_hand(self, name: str, settings: TrainSettings) -> int:
        return self._embedded.get((name, settings.sample_rate, settings.level), (0,))[0]

    def _vectors(self, name: str, blocks: int, settings: TrainSettings) -> Tensor:
        key = (name, settings.sample_rate, settings.level)
        if self._blocks_at_hand(name, settings) < blocks:
            whole_clips = replace(settings, hop_seconds=None)
            store = Store(self.sample.clips, whole_clips, Placement.of(settings.hardware), self.progress)
            stored = store.pooled_embeddings(self.candidates.cut(name, blocks))
            if stored.skipped:
                raise UnreadableSampleError(list(stored.skipped))
            self._embedded[key] = blocks, stored[np.unique(stored.clip_index, return_index=True)[1]]
        width = self.candidates.backbones[name].width
        return some_poolings(self._embedded[key][1], width, str(settings.readout).split("+"), blocks)


class UnreadableSampleError(Exception):
    """Some clips have a sound header and damaged samples, and the user asked for such files to be skipped."""

    def __init__(self, positions: list[int]) -> None:
        self.positions = positions
