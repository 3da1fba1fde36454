"""What a detector takes from its marked events: the rates worth trying, the front end, and each class's lengths."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import audiofeat
import numpy as np
import petl_methods as petl
from petl_methods import InputError

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.centres.decoder import Rule
from sonar_cls.models.centres.tokeniser import can_rank, has_bands, layout_of
from sonar_cls.paths import absolute
from sonar_cls.settings import CENTRES, RANKS, Augmentation, TrainSettings
from sonar_cls.spans import union
from sonar_cls.training.resolving import token_settings
from sonar_cls.training.scales import Speeds, speeds_of

# A point label says nothing of length. It is taken to last this long, or this share of the usual gap between points.
_POINT_SECONDS, _POINT_SHARE = 1.0, 0.75
# In tokens: the least that the head takes an event to last, the least that a rate must give it, and plenty.
_SHORTEST, _WANTED, _AMPLE = 2.0, 3.0, 8.0
_STEPS_PER_LENGTH, _HIGHEST_RATE = 6, 1_024_000
# Where events fill more of a file than this, ranks flatten them.
_MARKED_SHARE = 0.2


@dataclass(frozen=True)
class Hearing:
    """`rates` are those to try, the likeliest first. `ranked` are those of them at which ranks can work."""

    speeds: Speeds
    rates: list[int]
    ranked: list[int]

    def applied(self, settings: TrainSettings, rate: int) -> TrainSettings:
        level = settings.level or (RANKS if rate in self.ranked else "ignore")
        return replace(settings, sample_rate=rate, level=level, max_frequency=min(self.speeds.top, rate / 2))


def hearing_of(entries: Sequence[Entry], settings: TrainSettings, backbones: list[audiofeat.Backbone]) -> Hearing:
    """From the entries that may be learnt from. Whatever the settings give is kept."""
    speeds, layout = speeds_of(entries, settings, backbones[0].sample_rate), layout_of(backbones)
    seconds = float(
        np.median([each for label in {*chain(*(e.labels for e in entries))} for each in _lengths(entries, label)])
    )
    rates = speeds.rates
    if not settings.sample_rate and layout.kept > 1:
        # Brief calls are slowed down until they fill a few tokens, and slower still is worth a trial.
        while max(rates) * seconds < _AMPLE * layout.step and max(rates) <= _HIGHEST_RATE / 2:
            rates = [*rates, 2 * max(rates)]
        rates = [rate for rate in rates if rate * seconds >= _WANTED * layout.step] or [max(rates)]
    rates = sorted(rates, key=lambda rate: abs(math.log(rate / speeds.likeliest)))
    if settings.level == RANKS and not has_bands(backbones):
        raise InputError(f"`level` ranks needs a backbone that hears bands, and {settings.backbone} takes samples.")
    marked = [entry for entry in entries if entry.labels and entry.path in speeds.lengths]
    lengths = np.array([min(entry.span[1], speeds.lengths[entry.path]) - entry.start for entry in marked])
    spans = [
        union(np.array([(e.start, e.end) for e in entry.events or () if e.status == "present"])) for entry in marked
    ]
    is_sparse = np.median([np.diff(each).sum() for each in spans] / lengths) < _MARKED_SHARE
    ranked = [rate for rate in rates if is_sparse and can_rank(backbones, rate, seconds, float(np.median(lengths)))]
    return Hearing(speeds, rates, ranked)


def checked(settings: TrainSettings, backbones: Sequence[audiofeat.Backbone]) -> TrainSettings:
    """With what every detector has filled in. Refuses the settings that it would ignore."""
    if settings.readout not in (None, CENTRES):
        raise InputError(
            f"a detector's `readout` is centres, not {settings.readout}. Leave it out. An unfinished run that has "
            "another must be started again, with `overwrite`."
        )
    unused = token_settings(settings) + ["class_weights"] * settings.class_weights
    unused += [name for name in ("mixup", "patchout") if getattr(settings.augment, name)]
    if unused:
        raise InputError(f"`{unused[0]}` is for classifiers, and a detector would ignore it. Leave it out.")
    is_linear = settings.method == "auto" or petl.parse(settings.method) == (petl.LinearProbe(),)
    if not is_linear and not all(each.is_tunable for each in backbones):
        raise InputError(f"{settings.backbone} cannot be tuned. Leave `method` out, or set it to linear.")
    if settings.method != "auto" and is_linear and settings.augment != Augmentation():
        raise InputError(
            "a frozen detector takes no steps in which to `augment`. Leave `method` out, or name a tuning."
        )
    if settings.refit and not is_linear:
        raise InputError("`refit` is for `method` linear. A tuning needs its validation part.")
    return replace(
        settings,
        readout=CENTRES,
        select="loss" if settings.select == "loss" else "average_precision",
        annotations=settings.annotations and absolute(settings.annotations),
    )


def rules_of(
    entries: Sequence[Entry], classes: Sequence[str], settings: TrainSettings, token_seconds: float
) -> dict[str, Rule]:
    """By class, not yet fitted. Classes of about one length are given the same, and so share their pools."""
    tokens = {label: _lengths(entries, label) / token_seconds for label in classes}
    usual = {label: max(_SHORTEST, float(np.median(own))) for label, own in tokens.items()}
    rungs, rules = defaultdict(list), {}
    for length in usual.values():
        rungs[round(math.log2(length))].append(math.log(length))
    for label in classes:
        own, spans = [event for entry in entries for event in _marked(entry, label)], tokens[label].tolist()
        length = math.exp(np.mean(rungs[round(math.log2(usual[label]))]))
        length = max(_SHORTEST, settings.segment_seconds / 2 / token_seconds) if settings.segment_seconds else length
        step = settings.hop_seconds / token_seconds if settings.hop_seconds else length / _STEPS_PER_LENGTH
        lows, highs = [event.low or 0.0 for event in own], [event.high for event in own if event.high]
        band = (0.8 * min(lows), 1.2 * max(highs)) if len(highs) == len(own) else None
        lengths = max(min(spans) / 1.5, 1.0), max(1.5 * max(spans), _SHORTEST)
        rules[label] = Rule(length, max(1, int(step)), lengths, band, (0, 0, 0, 0), (0, 0, 0))
    return rules


def _marked(entry: Entry, label: str) -> list[Event]:
    return [event for event in entry.events or () if (event.label, event.status) == (label, "present")]


def _lengths(entries: Sequence[Entry], label: str) -> np.ndarray:
    """The seconds of each of a class's events."""
    by_entry = [_marked(entry, label) for entry in entries]
    gaps = np.concatenate([np.diff(np.unique([e.start for e in own if e.start == e.end])) for own in by_entry])
    point = min(_POINT_SECONDS, _POINT_SHARE * float(np.median(gaps))) if len(gaps) else _POINT_SECONDS
    return np.array([event.end - event.start or point for own in by_entry for event in own])
