"""From the data and a budget to the settings of an ordinary run."""

import logging
from dataclasses import replace
from typing import Any

import audiofeat
import numpy as np
from petl_methods.experiment.training import Placement

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import (
    AUDIO_BACKBONE,
    AUDIOSET_BACKBONE,
    SMALL_BACKBONE,
    SMALL_PATCH_STRIDE,
    TUNING,
    Augmentation,
    TrainSettings,
    joined_backbones,
)
from sonar_cls.training.automatic.budget import OPERATIONS_PER_MINUTE, Budget, Trial, lead
from sonar_cls.training.automatic.frozen import SEGMENTS_TO_ECONOMISE, Backbones, FrozenSearch, UnreadableSampleError
from sonar_cls.training.automatic.trial_segments import TrialSegments
from sonar_cls.training.automatic.tunings import CLEAR_LEAD, best_tuning, usual_tuning
from sonar_cls.training.dead_segments import dead_segments
from sonar_cls.training.readout_fit import SAMPLE_SIZE
from sonar_cls.training.resolving import require_classifiers_settings, token_settings
from sonar_cls.training.scales import Windowing, windowing_of
from sonar_cls.training.segments import Segments, require_headers
from sonar_cls.wording import counted

logger = logging.getLogger(__name__)

_BACKBONES = {"cpu": (AUDIO_BACKBONE, SMALL_BACKBONE), "cuda": (AUDIO_BACKBONE, AUDIOSET_BACKBONE, SMALL_BACKBONE)}
_CHOSEN = (
    *("method", "backbone", "patch_stride", "readout", "level", "penalty", "refit", "sample_rate", "segment_seconds"),
    *("hop_seconds", "max_frequency", "epochs", "learning_rate", "select"),
)
_SMALLEST_SAMPLE = 200
_LOSS_GIVEN_UP = 0.05
_FEW_SOURCES, _FEWEST_SOURCES_TO_ECONOMISE = 20, 5


def choose(
    manifest: Manifest, split: Split, settings: TrainSettings, progress: bool, *, in_steps: bool
) -> tuple[TrainSettings, dict[str, Any] | None]:
    """The settings that were chosen, and an account of what was tried. No test file is opened.

    With `in_steps`, or with augmentation, the choice is a tuning: a frozen model takes no steps.
    """
    require_classifiers_settings(settings)
    if given := token_settings(settings):
        logger.info("`%s` is for the token readout, which auto does not try, so `method` is %s.", given[0], TUNING)
        return replace(settings, method=TUNING), None
    if not settings.skip_unreadable:
        require_headers(manifest.entries)
    device = Placement.of(settings.hardware).device.type
    budget = Budget(settings.budget_minutes * OPERATIONS_PER_MINUTE[device], OPERATIONS_PER_MINUTE[device])
    if settings.backbone is None and device == "cpu":
        settings = replace(settings, patch_stride=settings.patch_stride or SMALL_PATCH_STRIDE)
    candidates = _candidates(settings, device, budget)
    windowing = windowing_of(manifest, split, settings, [candidates.backbones[candidates.names[0]]])
    settings = replace(settings, segment_seconds=windowing.seconds, max_frequency=windowing.top)
    planned = Segments.none_yet(manifest.entries, split.groups, manifest.classes).as_planned(
        [part in ("train", "validation") for part in split.parts],
        windowing.lengths,
        windowing.seconds,
        windowing.hop,
    )
    planned = planned.subset(np.flatnonzero(~dead_segments(planned, settings)))
    sample = TrialSegments.of(planned, _sample_size(candidates, windowing, budget), settings.split.seed)
    basis = (
        f"{sample.folds.max() + 1}-fold cross-validation over {sample.held_out}, on {len(sample.segments):,} of "
        f"{counted(len(planned), 'segment')} of {windowing.seconds:g} s"
    )
    logger.info("Trying models on the training audio. Loss measures their mistakes, and a lower loss is better.")
    plain = replace(settings, augment=Augmentation())
    try:
        trials = FrozenSearch(sample, candidates, plain, budget, progress).run(windowing.rates)
    except UnreadableSampleError as error:
        sample = sample.without(error.positions)
        trials = FrozenSearch(sample, candidates, plain, budget, progress).run(windowing.rates)

    sources = len({sample.segments.groups[index] for index in sample.segments.entry_index})
    tunable = [trial for trial in trials if candidates.are_tunable(trial)]
    must_step = in_steps or settings != plain
    chosen, reason = _best_frozen(tunable if must_step and tunable else trials, sample, sources)
    can_tune, frozen = candidates.are_tunable(chosen), chosen.settings
    frozen = replace(
        windowing.applied(frozen, frozen.sample_rate or 0), augment=settings.augment, refit=settings == plain
    )
    chosen = replace(chosen, settings=frozen)
    if can_tune and must_step:
        chosen = replace(chosen, settings=usual_tuning(chosen.settings))
        reason += " It is tuned, since augmentation, loggers, callbacks and Trainers all need steps of training."
    elif can_tune and (tuning := best_tuning(manifest, split, chosen, len(planned), budget, progress)):
        chosen, reason = _with_tuning(chosen, reason, *tuning)
    if sources < _FEW_SOURCES:
        reason += f" With {counted(sources, 'independent source')} to judge by, another model may well do better."
    for sentence in budget.skipped:
        logger.info("Not tried: %s.", sentence)
    repeating = {
        name: value for name in _CHOSEN if (value := getattr(chosen.settings, name)) != getattr(TrainSettings, name)
    }
    account = {"chosen": str(chosen), "reason": reason, "basis": basis, "score": "accuracy"}
    return chosen.settings, account | {"settings": repeating, "tried": budget.rows, "skipped": budget.skipped}


def _best_frozen(trials: list[Trial], sample: TrialSegments, sources: int) -> tuple[Trial, str]:
    best, usual = min(trials, key=lambda trial: trial.loss), trials[0]
    as_good = [trial for trial in trials if lead(best, trial, sample.units) <= 1]
    # A tie within one day or vessel says nothing of the next, which is where depth and pretraining pay.
    if sources < _FEWEST_SOURCES_TO_ECONOMISE:
        if any(trial is usual for trial in as_good):
            return usual, "It is the usual choice for such data, and nothing else is clearly better."
        return best, "It did best."
    # On few segments a tie is weak evidence, and reading more of the backbones is what holds up on new audio.
    if len(sample.segments) < SEGMENTS_TO_ECONOMISE:
        heard = (best.settings.sample_rate, best.settings.level)
        alike = (trial for trial in as_good if (trial.settings.sample_rate, trial.settings.level) == heard)
        return max(alike, key=lambda trial: (trial.operations, -trial.loss)), "Nothing else did clearly better."
    # A few bad mistakes make the standard error so wide that even a much higher loss falls within it.
    as_good = [trial for trial in as_good if trial.loss <= (1 + _LOSS_GIVEN_UP) * best.loss]
    chosen = min(as_good, key=lambda trial: (trial.operations, trial.loss))
    if chosen is best:
        return best, "It did best, and nothing faster comes close."
    share = chosen.operations / best.operations
    return chosen, f"It did as well as the best ({best}), in {share:.0%} of the time."


def _with_tuning(frozen: Trial, reason: str, tuning: Trial, margin: float) -> tuple[Trial, str]:
    if margin > CLEAR_LEAD:
        return tuning, "It did clearly better than any model that was not tuned."
    return frozen, f"{reason} Tuning did not clearly help."


def _candidates(settings: TrainSettings, device: str, budget: Budget) -> Backbones:
    """A default backbone that cannot be had is named and passed over, unless none can."""
    names = audiofeat.backbone_names(settings.backbone or "+".join(_BACKBONES[device]))
    backbones, errors = {}, []
    for name, blocks in names:
        try:
            backbones[name] = audiofeat.load_backbone(
                joined_backbones([(name, blocks)]), patch_stride=settings.patch_stride
            )
        except audiofeat.WeightsError as error:
            errors.append(error)
            if settings.backbone or len(errors) == len(names):
                raise errors[0] from None
            logger.warning("Going on without %s: %s", name, error)
            budget.skipped.append(f"{name} could not be loaded")
    return Backbones(backbones, {name: blocks for name, blocks in names if blocks})


def _sample_size(candidates: Backbones, windowing: Windowing, budget: Budget) -> int:
    """As many segments as leave room for every speed, a second level, and each backbone at half its depth."""

    def cost(name: str, rate: int) -> float:
        samples = round(rate * windowing.seconds)
        fits = candidates.fits(name, samples)
        return candidates.cut(name, candidates.depths(name)[1]).operations(samples) if fits else 0.0

    first = candidates.names[0]
    each = sum(cost(first, rate) for rate in windowing.rates) + sum(
        cost(name, windowing.rates[0]) for name in candidates.names
    )
    return int(min(SAMPLE_SIZE, max(_SMALLEST_SAMPLE, 0.7 * budget.left / max(each, 1))))
