"""From the data and a budget to the settings of an ordinary run."""

import logging
from dataclasses import replace
from typing import Any

import audiofeat
from petl_methods.experiment.training import Placement

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.networks import refuse_token_settings
from sonar_cls.settings import (
    AUDIO_BACKBONE,
    AUDIOSET_BACKBONE,
    NO_BACKBONE,
    SMALL_BACKBONE,
    TrainSettings,
    joined_backbones,
)
from sonar_cls.training.automatic.frozen import Candidates, FrozenSearch, UnreadableSampleError
from sonar_cls.training.automatic.ledger import OPERATIONS_PER_MINUTE, Ledger, Trial, lead
from sonar_cls.training.automatic.sample import Sample
from sonar_cls.training.automatic.tunings import CLEAR_LEAD, best_tuning
from sonar_cls.training.objectives import OBJECTIVES
from sonar_cls.training.readout_fit import SAMPLE_SIZE
from sonar_cls.training.scales import Scale, hop_of, scale_of
from sonar_cls.training.segments import Segments
from sonar_cls.wording import counted

logger = logging.getLogger(__name__)

_BACKBONES = {"cpu": (AUDIO_BACKBONE, SMALL_BACKBONE), "cuda": (AUDIO_BACKBONE, AUDIOSET_BACKBONE, SMALL_BACKBONE)}
# DINOv2's patches then do not overlap, which halves their number.
_CPU_PATCH_STRIDE = 14
_SMALLEST_SAMPLE = 200
_LOSS_GIVEN_UP = 0.05
_FEW_SOURCES, _FEWEST_SOURCES_TO_ECONOMISE = 20, 5


def choose(
    manifest: Manifest, split: Split, settings: TrainSettings, progress: bool
) -> tuple[TrainSettings, dict[str, Any]]:
    """The settings that were chosen, and an account of what was tried. No test file is opened."""
    refuse_token_settings(settings)
    device = Placement.of(settings.hardware).device.type
    ledger = Ledger(settings.budget_minutes * OPERATIONS_PER_MINUTE[device], OPERATIONS_PER_MINUTE[device])
    if settings.backbone is None and device == "cpu":
        settings = replace(settings, patch_stride=settings.patch_stride or _CPU_PATCH_STRIDE)
    candidates, scale = _candidates(settings, device, ledger), scale_of(manifest, split, settings)
    settings = replace(settings, segment_seconds=scale.seconds)
    objective = OBJECTIVES[settings.task]
    planned = Segments.none_yet(manifest.entries, split.groups, manifest.classes, objective).as_planned(
        [part in ("train", "validation") for part in split.parts],
        scale.lengths,
        scale.seconds,
        hop_of(settings, scale.seconds),
    )
    planned.require_counterexamples()
    sample = Sample.of(planned, _sample_size(candidates, scale, ledger), settings.split.seed)
    basis = (
        f"{sample.folds.max() + 1}-fold cross-validation over {sample.held_out}, on {len(sample.segments):,} of "
        f"{counted(len(planned), 'segment')} of {scale.seconds:g} s"
    )
    logger.info(
        "Trying models by %s. Each line has %s, and the loss that decides.", basis, objective.score.replace("_", " ")
    )
    try:
        trials = FrozenSearch(sample, candidates, _frozen(settings), ledger, progress).run(scale.rates)
    except UnreadableSampleError as error:
        sample = sample.without(error.positions)
        trials = FrozenSearch(sample, candidates, _frozen(settings), ledger, progress).run(scale.rates)

    sources = len({sample.segments.groups[index] for index in sample.segments.entry_index})
    chosen, reason = _best_frozen(trials, sample, sources)
    hop = (
        hop_of(settings, scale.seconds, chosen.settings.sample_rate)
        if settings.task == "detect"
        else settings.hop_seconds
    )
    chosen = replace(chosen, settings=replace(chosen.settings, hop_seconds=hop))
    if chosen.settings.backbone != NO_BACKBONE:
        tunable = replace(chosen, settings=replace(chosen.settings, augment=settings.augment))
        if tuning := best_tuning(manifest, split, tunable, len(planned), ledger, progress):
            chosen, reason = _with_tuning(chosen, reason, *tuning)
    if sources < _FEW_SOURCES:
        reason += f" With {counted(sources, 'independent source')} to judge by, another model may well do better."
    if settings.augment != chosen.settings.augment:
        reason += " A frozen model takes no augmentation."
    logger.info("Chose %s. %s", chosen, reason)
    for sentence in ledger.skipped:
        logger.info("Not tried: %s.", sentence)
    account = {"chosen": str(chosen), "reason": reason, "basis": basis, "score": objective.score}
    return chosen.settings, account | {"tried": ledger.rows, "skipped": ledger.skipped}


def _best_frozen(trials: list[Trial], sample: Sample, sources: int) -> tuple[Trial, str]:
    best, usual = min(trials, key=lambda trial: trial.loss), trials[0]
    as_good = [trial for trial in trials if lead(best, trial, sample.units) <= 1]
    # A tie within one day or vessel says nothing of the next, which is where depth and pretraining pay.
    if sources < _FEWEST_SOURCES_TO_ECONOMISE:
        if any(trial is usual for trial in as_good):
            return usual, "It is the usual choice for such data, and nothing else is clearly better."
        return best, "It has the lowest loss."
    # A few bad mistakes make the standard error so wide that even a much higher loss falls within it.
    as_good = [trial for trial in as_good if trial.loss <= (1 + _LOSS_GIVEN_UP) * best.loss]
    chosen = min(as_good, key=lambda trial: (trial.operations, trial.loss))
    if chosen is best:
        return best, "It has the lowest loss, and nothing cheaper comes close."
    share = chosen.operations / best.operations
    return chosen, f"It cannot be told apart from the one with the lowest loss ({best}), and costs {share:.1%} as much."


def _frozen(settings: TrainSettings) -> TrainSettings:
    return replace(settings, augment=TrainSettings().augment)


def _with_tuning(frozen: Trial, reason: str, tuning: Trial, margin: float) -> tuple[Trial, str]:
    if margin > CLEAR_LEAD:
        return tuning, f"On validation it leads the best frozen model by {margin:.1f} standard errors."
    return frozen, f"{reason} No tuning was clearly better on validation."


def _candidates(settings: TrainSettings, device: str, ledger: Ledger) -> Candidates:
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
            ledger.skipped.append(f"{name} could not be loaded")
    return Candidates(backbones, {name: blocks for name, blocks in names if blocks})


def _sample_size(candidates: Candidates, scale: Scale, ledger: Ledger) -> int:
    """As many segments as leave room for every speed, a second level, and each backbone at half its depth."""

    def cost(name: str, rate: int) -> float:
        samples = round(rate * scale.seconds)
        fits = candidates.fits(name, samples)
        return candidates.cut(name, candidates.depths(name)[1]).operations(samples) if fits else 0.0

    first = candidates.names[0]
    each = sum(cost(first, rate) for rate in scale.rates) + sum(cost(name, scale.rates[0]) for name in candidates.names)
    return int(min(SAMPLE_SIZE, max(_SMALLEST_SAMPLE, 0.7 * ledger.left / max(each, 1))))
