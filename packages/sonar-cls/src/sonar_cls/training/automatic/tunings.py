"""Trying tunings on the chosen backbones, while the budget lasts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import TUNING, TrainSettings
from sonar_cls.training.automatic.budget import Budget, Trial, lead
from sonar_cls.training.automatic.trial_segments import independent_units
from sonar_cls.training.folds import TooFewEventsError
from sonar_cls.training.preparation import prepare

logger = logging.getLogger(__name__)

_EPOCHS = 6
_FIRST = {"lora": 3e-4, TUNING: 3e-3}
_HPT_FORMS = ("hpt-gated:bins=8", "hpt-gated:bins=32", "hpt-gated:placement=sequential", "hpt-gated:shared=false")
# A forward and a backward pass, with the weights' gradients mostly not needed.
_PASSES = 3
# Loading the backbones and fitting the readout, which on little data is most of a trial.
_START_OPERATIONS = 4e11
# The best epoch of the best of several tunings flatters itself, so one standard error would not be enough.
CLEAR_LEAD = 2.0
PERFECT = 1.0


def usual_tuning(settings: TrainSettings) -> TrainSettings:
    rate, epochs = settings.learning_rate or _FIRST[TUNING], settings.epochs or _EPOCHS
    return replace(settings, method=TUNING, refit=False, learning_rate=rate, epochs=epochs)


def best_tuning(
    manifest: Manifest, split: Split, frozen: Trial, segments: int, budget: Budget, progress: bool
) -> tuple[Trial, float] | None:
    """The tuning with the lowest validation loss, and its lead over `frozen`. None if none can be tried.

    `segments` is how many the train and validation parts have.
    """
    settings = replace(frozen.settings, refit=False, epochs=frozen.settings.epochs or _EPOCHS)
    assert settings.epochs is not None
    cost = _PASSES * settings.epochs * segments * frozen.operations + _START_OPERATIONS
    # The run that would follow must fit too.
    if not budget.affords((len(_FIRST) + 1) * cost, "tunings"):
        return None
    budget.left -= cost
    logger.info("Checking whether tuning helps, on the validation part alone. The first line has no tuning.")
    try:
        untuned, units = _trial(manifest, split, replace(frozen, settings=settings), budget, progress)
    except TooFewEventsError:
        budget.skipped.append("tunings need more clips, to be validated on some and trained on the rest")
        return None
    if untuned.score >= PERFECT:
        budget.skipped.append("tunings, since the untuned model makes no mistake on the validation part")
        return None
    trials: list[Trial] = []

    def best_of(forms: list[tuple[str, float]]) -> TrainSettings:
        for method, rate in forms:
            if budget.affords(cost, f"{method} at {rate:g}"):
                budget.left -= cost
                tuned = replace(settings, method=method, learning_rate=settings.learning_rate or rate)
                trials.append(_trial(manifest, split, replace(frozen, settings=tuned), budget, progress)[0])
        return min(trials, key=lambda trial: trial.loss).settings

    best = best_of(list(_FIRST.items()))
    if settings.learning_rate is None:
        best = best_of([(best.method, float(f"{(best.learning_rate or 0) * factor:.1g}")) for factor in (0.3, 3)])
    hpt = min((trial for trial in trials if trial.settings.method.startswith("hpt")), key=lambda trial: trial.loss)
    best_of([(form, hpt.settings.learning_rate or 0) for form in _HPT_FORMS])
    winner = min(trials, key=lambda trial: trial.loss)
    # Any tuning lowers the loss of a model that makes no mistakes, just by growing surer.
    return winner, lead(winner, untuned, units) if winner.score > untuned.score else 0.0


def _trial(
    manifest: Manifest, split: Split, untried: Trial, budget: Budget, progress: bool
) -> tuple[Trial, np.ndarray]:
    from petl_methods.experiment.training import fit  # Lightning is slow to import.

    settings = replace(untried.settings, select="loss")
    alone = replace(settings, hardware=replace(settings.hardware, devices=1, nodes=1))
    # Trials are compared segment by segment, so the frozen one must hold out just what a tuning does.
    prepared = prepare(manifest, split, alone, progress, is_trial=True, holds_out=True)
    labelling = prepared.labelling
    rows = labelling.rows["validation"]
    if prepared.held_out is None:
        with _no_epoch_lines():
            fit(labelling, prepared.recipe, alone.hardware, None, progress)
    logits = labelling.logits("validation") if prepared.held_out is None else prepared.held_out
    score = labelling.scores(logits, rows)["accuracy"]
    trial = replace(untried, settings=settings, losses=labelling.losses(logits, rows), score=score)
    return budget.record(trial, "validation"), independent_units(labelling.segments.subset(rows))


@contextmanager
def _no_epoch_lines() -> Iterator[None]:
    """So that each trial is one line in the list of what was tried."""
    epochs = logging.getLogger("petl_methods")
    level = epochs.level
    epochs.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        epochs.setLevel(level)
