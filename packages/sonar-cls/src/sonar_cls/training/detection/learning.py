"""A detector from its first token to its head, and what a run says of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import audiofeat
import numpy as np
import petl_methods as petl
import torch
from petl_methods import InputError
from petl_methods.experiment.training import Placement, Recipe

from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.centres.narrowing import fit_narrowing
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.networks import load_backbones
from sonar_cls.settings import DETECTION_BACKBONE, RANKS, TrainSettings
from sonar_cls.training.detection.calibrating import Calibrated, Judging, merged
from sonar_cls.training.detection.fitting import PENALTY
from sonar_cls.training.detection.scale import checked, hearing_of, rules_of
from sonar_cls.training.detection.scoring import run_scores
from sonar_cls.training.detection.takes import Take, events_by_stretch, folds_of, takes_of
from sonar_cls.training.detection.tuning import Tuning
from sonar_cls.training.folds import STRETCHES, validation_fold, validation_note
from sonar_cls.training.resolving import recipe_of
from sonar_cls.training.scoring import RunScores
from sonar_cls.training.segments import require_headers
from sonar_cls.wording import duration, some

logger = logging.getLogger(__name__)

# A class whose events fill more of the audio than this has nothing to be told from.
_FULLEST = 0.98
_EPOCHS = 200


@dataclass
class Detection:
    """A run that is ready to train. Only a tuning has `steps`; its `folds` say which stretches validate it."""

    settings: TrainSettings
    model: Tokeniser
    placement: Placement
    notes: list[str]
    size: int
    steps: tuple[Tuning, Recipe] | None
    classes: tuple[str, ...]
    takes: list[Take]
    folds: np.ndarray | None
    tested: list[tuple[Entry, str]]
    progress: bool

    def scored(self, split: Split) -> RunScores:
        takes = self.takes
        if self.folds is None:
            calibrated, notes = cross_validated(takes, self.classes, self.model, self.settings)
            self.notes += notes
            logger.info("%s", " ".join(notes))
        else:
            takes = takes_of([(take.entry, take.group) for take in takes], self.model, self.settings, self.progress)[0]
            calibrated = _calibrated(takes, self.folds, self.classes, self.classes, self.model, self.settings)
        tested, skipped = takes_of(self.tested, self.model, self.settings, self.progress, is_test=True)
        self.notes += [*skipped, *_dead_notes([*takes, *tested])]
        if self.tested and not any(take.is_live.any() for take in tested):
            raise InputError("no file of the test part can be read and has signal. Mend or remove those files.")
        calibrated = replace(calibrated, head=replace(calibrated.head, tokens=self.model.identity()))
        return run_scores(calibrated, takes, self.folds, tested, split, self.model)


def prepare(
    manifest: Manifest, split: Split, settings: TrainSettings, progress: bool, *, holds_out: bool = False
) -> Detection:
    """`settings` name a method. With `holds_out`, even a frozen backbone's head is trained in steps."""
    settings, backbones = opened(manifest, settings)
    entries = {part: entries_in(manifest, split, part) for part in PARTS}
    learning = entries["train"] + entries["validation"]
    hearing = hearing_of([entry for entry, _ in learning], settings, backbones)
    settings = replace(hearing.applied(settings, hearing.rates[0]), penalty=settings.penalty or PENALTY)
    logger.info("%s", _what_it_hears(settings, backbones[0].sample_rate))
    tokeniser = frozen_tokeniser(backbones, len(manifest.classes), settings)
    takes, notes = takes_of(learning, tokeniser, settings, progress)
    require_lessons(takes, manifest.classes)
    torch.manual_seed(settings.seed)
    steps = folds = None
    if holds_out or petl.parse(settings.method) != (petl.LinearProbe(),):
        folds = _held_out(takes, entries["validation"], manifest.classes, settings.split.seed, notes)
        rules = rules_of([take.entry for take in takes], manifest.classes, settings, takes[0].token_seconds)
        tuning = Tuning(tokeniser, takes, folds, rules, settings)
        recipe = recipe_of(settings := replace(settings, epochs=settings.epochs or _EPOCHS), manifest, tuning.items)
        settings = replace(settings, batch_size=recipe.batch_size, learning_rate=recipe.learning_rate)
        steps = tuning, recipe
    else:
        petl.attach(tokeniser.cpu(), settings.method, train=tokeniser.trained_whole)
    for note in notes:
        logger.info("%s", note)
    size, placement = sum(len(take.rows) for take in takes), Placement.of(settings.hardware)
    return Detection(
        settings, tokeniser, placement, notes, size, steps, manifest.classes, takes, folds, entries["test"], progress
    )


def opened(manifest: Manifest, settings: TrainSettings) -> tuple[TrainSettings, list[audiofeat.Backbone]]:
    """The checked settings and their backbones. Files that cannot be opened are refused before any work."""
    name = settings.backbone or DETECTION_BACKBONE
    backbones = load_backbones(name, settings.patch_stride)
    settings = checked(replace(settings, backbone=audiofeat.absolute_backbones(name)), backbones)
    if not settings.skip_unreadable:
        require_headers(manifest.entries)
    return settings, backbones


def entries_in(manifest: Manifest, split: Split, part: str) -> list[tuple[Entry, str]]:
    """Each with its group."""
    every = zip(manifest.entries, split.groups, split.parts, strict=True)
    return [(entry, group) for entry, group, own in every if own == part]


def frozen_tokeniser(backbones: list[audiofeat.Backbone], classes: int, settings: TrainSettings) -> Tokeniser:
    tokeniser = Tokeniser(backbones, classes, settings).requires_grad_(False)
    fit_narrowing(tokeniser)
    return tokeniser


def require_lessons(takes: Sequence[Take], classes: Sequence[str]) -> None:
    """Each class needs an event with a signal, and some audio without one."""
    for label in classes:
        inside = live = 0
        for take in takes:
            live += int(take.is_live.sum())
            inside += int((take.touches(np.arange(len(take.rows)) + 0.5, 0.5, "present", label) & take.is_live).sum())
        if not inside:
            raise InputError(
                f'no readable file with signal of class "{label}" is in the train part. '
                "Mend or remove those files, or leave the class out."
            )
        if inside > _FULLEST * live and all(take.is_live.mean() > _FULLEST for take in takes):
            raise InputError(
                f"no time is known to be without {label}, so a detector would fire everywhere. "
                "Add recordings with unmarked time, or a background folder."
            )


def cross_validated(
    takes: Sequence[Take], classes: Sequence[str], tokeniser: Tokeniser, settings: TrainSettings
) -> tuple[Calibrated, list[str]]:
    """A head that has learnt from all the takes, and sentences on how it was validated."""
    folds, unit = folds_of(takes, classes, settings.split.seed)
    notes = [validation_note(folds.max() + 1, unit, in_turn=True)]
    holds = events_by_stretch(takes, classes) > 0
    # With every event in one fold, the head that scores them would have heard none.
    confined = [label for index, label in enumerate(classes) if len(np.unique(folds[holds[..., index]])) == 1]
    finer, small_unit = folds_of(takes, confined, settings.split.seed) if confined else (folds, unit)
    if small_unit == unit:
        return _calibrated(takes, folds, classes, classes, tokeniser, settings), notes
    notes.append(f"For {some(confined, 10)}, with every event in one fold, it is over {small_unit}.")
    groups = [([label for label in classes if label not in confined], folds), (confined, finer)]
    heads = [_calibrated(takes, own, labels, classes, tokeniser, settings) for labels, own in groups if labels]
    return merged(heads, classes), notes


def _calibrated(
    takes: Sequence[Take],
    folds: np.ndarray,
    labels: Sequence[str],
    classes: Sequence[str],
    tokeniser: Tokeniser,
    settings: TrainSettings,
) -> Calibrated:
    rules = rules_of([take.entry for take in takes], labels, settings, takes[0].token_seconds)
    return Judging(takes, folds, tokeniser.layout).calibrated(rules, settings.penalty or PENALTY, len(classes) > 1)


def _held_out(
    takes: Sequence[Take], validation: Sequence[tuple[Entry, str]], classes: Sequence[str], seed: int, notes: list[str]
) -> np.ndarray:
    """(takes, STRETCHES) 0 for what validates a tuning, and -1 for what trains it."""
    names = {entry.name for entry, _ in validation}
    held = np.repeat([take.entry.name in names for take in takes], STRETCHES)
    if not held.any():
        folds, unit = folds_of(takes, classes, seed)
        held = validation_fold(events_by_stretch(takes, classes).reshape(len(held), -1) > 0, folds.ravel())
        notes.append(validation_note(folds.max() + 1, unit, in_turn=False))
    return held.reshape(-1, STRETCHES).astype(int) - 1


def _dead_notes(takes: Sequence[Take]) -> list[str]:
    dead = {take.entry.name: lost for take in takes if (lost := (~take.is_live).sum() * take.token_seconds)}
    return [f"Left out {duration(sum(dead.values()) / 3600)} with no signal, in {some(dead)}."] if dead else []


def _what_it_hears(settings: TrainSettings, own_rate: int) -> str:
    speed = own_rate / (settings.sample_rate or own_rate)
    played = f", played at {speed:.3g} times its speed" if speed != 1 else ""
    ranks = ", with each band's level replaced by its rank" if settings.level == RANKS else ""
    return f"The model hears sound up to {settings.max_frequency:,.0f} Hz{played}{ranks}."
