"""`method auto` for a detector: the playback speed and the front end, from the training and validation data alone."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import audiofeat
import numpy as np
from petl_methods.experiment.training import Placement

from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.centres.tokeniser import layout_of
from sonar_cls.results.event_scores import average_precision
from sonar_cls.results.matching import match
from sonar_cls.settings import RANKS, Augmentation, TrainSettings
from sonar_cls.training.automatic.budget import OPERATIONS_PER_MINUTE, Budget
from sonar_cls.training.automatic.describing import described
from sonar_cls.training.automatic.tunings import usual_tuning
from sonar_cls.training.detection.learning import cross_validated, entries_in, frozen_tokeniser, opened, require_lessons
from sonar_cls.training.detection.scale import hearing_of
from sonar_cls.training.detection.scoring import shapes_of, stretches_of
from sonar_cls.training.detection.takes import as_if_reviewed, takes_of
from sonar_cls.wording import counted

logger = logging.getLogger(__name__)

_CHOSEN = ("method", "backbone", "level", "sample_rate", "max_frequency", "epochs", "learning_rate")
# About what fitting and judging a head takes.
_HEAD_OPERATIONS = 5e11
# The audio is cut down, in pieces of so many blocks, until the budget holds this many trials.
_TRIALS, _PIECE_BLOCKS = 4, 8
_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class _Trial:
    settings: TrainSettings
    score: float
    events: int
    speed: float

    def __str__(self) -> str:
        return described(self.settings, self.speed)

    def beats(self, other: "_Trial", errors: float) -> bool:
        """By so many standard errors of a share of its events."""
        error = math.sqrt(max(other.score * (1 - other.score), 1 / self.events) / self.events)
        return self.score - other.score > max(_LEAST_GAIN, errors * error)


def choose(
    manifest: Manifest, split: Split, settings: TrainSettings, progress: bool, *, in_steps: bool
) -> tuple[TrainSettings, dict[str, Any]]:
    """The settings that were chosen, and an account of what was tried. No test file is opened.

    With `in_steps`, or with augmentation, the choice is a tuning: a frozen model takes no steps.
    """
    asked, backbones = opened(manifest, settings)
    entries = entries_in(manifest, split, "train") + entries_in(manifest, split, "validation")
    hearing, layout = hearing_of([entry for entry, _ in entries], asked, backbones), layout_of(backbones)
    per_minute = OPERATIONS_PER_MINUTE[Placement.of(settings.hardware).device.type]
    budget = Budget(settings.budget_minutes * per_minute, per_minute)
    per_sample, rate = sum(each.operations(layout.chunk) for each in backbones) / layout.stride, hearing.rates[0]
    affordable, piece = budget.left / _TRIALS / per_sample / rate, _PIECE_BLOCKS * layout.block / rate
    entries, seconds = _sample(entries, hearing.speeds.lengths, affordable, piece)
    classes = sorted({label for entry, _ in entries for label in entry.labels})
    logger.info("Trying ways to listen. Each line says how well calls were told from the rest, out of 100%.")

    def tried(settings: TrainSettings) -> _Trial | None:
        cost, speed = (
            per_sample * seconds * (settings.sample_rate or 0),
            backbones[0].sample_rate / (settings.sample_rate or 1),
        )
        # The first rate is tried whatever it costs, since ranks can suit a sound or ruin it.
        if settings.sample_rate != rate and not budget.affords(
            cost + _HEAD_OPERATIONS, f"{described(replace(settings, method='linear'), speed)},"
        ):
            return None
        budget.left -= cost + _HEAD_OPERATIONS
        settings = replace(settings, method="linear", augment=Augmentation())
        trial = _Trial(settings, *_judged(entries, classes, backbones, settings, progress), speed)
        logger.info("  %5.1f%%  %s", 100 * trial.score, trial)
        row = {"model": str(trial), "score": trial.score, "loss": None, "operations": cost / seconds}
        budget.rows.append(
            row | {"judged_by": "cross-validation"} | {key: getattr(settings, key) for key in _CHOSEN[:4]}
        )
        return trial

    best = usual = tried(hearing.applied(asked, rate))
    assert best is not None
    if best.settings.level == RANKS and asked.level is None:
        # Ranks are what holds at another site, which audio from one site cannot show.
        plain = tried(replace(best.settings, level="ignore"))
        best = plain if plain and plain.beats(best, 2) else best
    level = None if best.settings.level == RANKS and asked.level is None else best.settings.level
    for rates in ([r for r in hearing.rates if r > rate], [r for r in hearing.rates if r < rate]):
        for other in rates if best.settings.sample_rate == rate else ():
            if not ((trial := tried(hearing.applied(replace(asked, level=level), other))) and trial.beats(best, 1)):
                break
            best = trial
    reason = "It is the usual choice for such events, and nothing else is clearly better."
    reason = reason if len(budget.rows) > 1 else "It is the usual choice for such events."
    reason = reason if best is usual else "It is clearly better than the usual choice for such events."
    chosen = replace(best.settings, augment=settings.augment)
    if (in_steps or settings.augment != Augmentation()) and all(each.is_tunable for each in backbones):
        chosen = usual_tuning(chosen)
        reason += " It is tuned, since augmentation, loggers, callbacks and Trainers all need steps of training."
    for sentence in budget.skipped:
        logger.info("Not tried: %s.", sentence)
    basis = f"cross-validation on {counted(best.events, 'event')} in {seconds / 60:,.1f} minutes of audio"
    repeating = {key: value for key in _CHOSEN if (value := getattr(chosen, key)) != getattr(TrainSettings, key)}
    account = {"chosen": str(best), "reason": reason, "basis": basis, "score": "average_precision"}
    return chosen, account | {"settings": repeating, "tried": budget.rows, "skipped": budget.skipped}


def _judged(
    entries: Sequence[tuple[Entry, str]],
    classes: Sequence[str],
    backbones: list[audiofeat.Backbone],
    settings: TrainSettings,
    progress: bool,
) -> tuple[float, int]:
    """The average precision, and how many events it is of."""
    tokeniser = frozen_tokeniser(backbones, len(classes), settings)
    takes = takes_of(entries, tokeniser, settings, progress)[0]
    require_lessons(takes, classes)
    calibrated = cross_validated(takes, classes, tokeniser, settings)[0]
    takes = [replace(take, entry=as_if_reviewed(take.entry)) for take in takes]
    matches = match(stretches_of(takes, calibrated.found, calibrated.head, shapes_of(takes, classes)), classes)
    by_class = [[each for each in matches if each.event.label == label] for label in classes]
    counts = [sum(each.outcome in ("hit", "missed") for each in own) for own in by_class]
    # By events, so that classes with a handful do not decide.
    return float(np.dot([*map(average_precision, by_class)], counts) / max(sum(counts), 1)), max(sum(counts), 1)


def _sample(
    entries: Sequence[tuple[Entry, str]], lengths: dict[str, float], seconds: float, piece: float
) -> tuple[list[tuple[Entry, str]], float]:
    """The entries or, if they last longer than `seconds`, pieces of them that mostly hold events; and their length."""
    spans = [(entry.start, min(entry.span[1], lengths.get(entry.path, entry.start))) for entry, _ in entries]
    if (total := sum(end - start for start, end in spans)) <= max(seconds, _TRIALS * piece):
        return list(entries), total
    random, pieces = np.random.default_rng(0), []
    for (entry, group), (start, end) in zip(entries, spans, strict=True):
        edges = np.linspace(start, end, max(1, round((end - start) / piece)) + 1).tolist()
        for first, last in pairwise(edges) if end > start else ():
            events = tuple(event for event in entry.events or () if event.end >= first and event.start <= last)
            own = replace(entry, start=first, end=last, events=events) if len(edges) > 2 else entry
            pieces.append((own, group, last - first))
    # Two pieces with events for each one without.
    turns = {True: 0.0, False: 0.25}
    order = []
    for index in random.permutation(len(pieces)).tolist():
        is_marked = bool(pieces[index][0].labels)
        order.append((turns[is_marked], index))
        turns[is_marked] += 0.5 if is_marked else 1
    chosen, total = [], 0.0
    for _, index in sorted(order):
        if total < max(seconds, _TRIALS * piece):
            chosen.append(index)
            total += pieces[index][2]
    return [pieces[index][:2] for index in sorted(chosen)], total
