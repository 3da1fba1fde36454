"""Event scores. Their intervals are the exact ones for the counts, and wider where days or sites differ."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from petl_methods.experiment.reports import resample_weights, variance_over

from sonar_cls.results.estimates import Estimate, class_balanced, independent_trials
from sonar_cls.results.matching import Match, Stretch, score_of
from sonar_cls.results.site_scores import count_error, site_report
from sonar_cls.wording import counted, some

RATE = "false_alarms_per_hour"
ALARM_RATES = (1, 5)
EVENT_SCORE_TITLES = {
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    **{f"recall_at_{rate}_per_hour": f"recall at {rate} false alarm{'s' * (rate > 1)} an hour" for rate in ALARM_RATES},
    RATE: "false alarms an hour",
}
# Fewer groups than this cannot show how much groups differ.
FEWEST_GROUPS = 4
# More groups than this are pooled at random, which leaves a bootstrap's spread as it is and bounds its cost.
_MOST_GROUPS = 200
# Resamples are scored at no more thresholds than this, which bounds their memory and moves a score by under 0.001.
_MOST_CUTS = 2000
_CURVE_POINTS = 100
_RESAMPLES = 1000
# Ten stretches of six minutes are an hour, though their hours add up to a little less.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Tally:
    """Of one class, or of all.

    Attributes:
        scores: By name, (1 + resamples,): on the data as it is, and then on each resample.
        sizes: By name, (pools, classes): how many of the things that the score counts are in each pool of groups.
    """

    scores: dict[str, np.ndarray]
    sizes: dict[str, np.ndarray]


def score_events(
    stretches: Sequence[Stretch], matches: Sequence[Match], thresholds: Mapping[str, float]
) -> dict[str | None, dict[str, Estimate]]:
    """Each class's scores by name, and under None those over all classes. The same groups get the same resamples."""
    names = sorted({stretch.group for stretch in stretches})
    pools = np.random.default_rng(0).permutation(len(names)) % _MOST_GROUPS
    pool_of = dict(zip(names, pools.tolist(), strict=True))
    hours = np.bincount([pool_of[each.group] for each in stretches], [each.hours for each in stretches])
    weights = resample_weights(len(hours), _RESAMPLES).astype(float)
    tallies: dict[str | None, _Tally] = {
        label: _tally(own, pool_of, hours, weights, thresholds[label])
        for label, own in _by_class(matches, thresholds).items()
    }
    tallies[None] = _over_classes(list(tallies.values()))
    return {
        label: {name: _estimate(name, rows, tally.sizes[name], hours) for name, rows in tally.scores.items()}
        for label, tally in tallies.items()
    }


def _by_class(matches: Sequence[Match], thresholds: Mapping[str, float]) -> dict[str, list[Match]]:
    by_class: dict[str, list[Match]] = defaultdict(list)
    for each in matches:
        by_class[each.event.label].append(each)
    return {label: by_class[label] for label in thresholds}


def _tally(
    matches: Sequence[Match], pool_of: Mapping[str, int], hours: np.ndarray, weights: np.ndarray, threshold: float
) -> _Tally:
    pools = np.array([pool_of[each.stretch.group] for each in matches], np.int64)
    scores = np.array([score_of(each.event) for each in matches])
    is_hit, is_alarm, is_missed = (
        np.array([each.outcome == outcome for each in matches], bool) for outcome in ("hit", "false alarm", "missed")
    )
    # A rejected detection in audio that was not reviewed adds no hours, so it is no part of a rate.
    is_timed = is_alarm & np.array([each.stretch.entry.is_reviewed for each in matches], bool)
    events, kept, timed = (
        np.bincount(pools[chosen], minlength=len(hours))
        for chosen in (
            is_hit | is_missed,
            (is_hit | is_alarm) & (scores >= threshold),
            is_timed & (scores >= threshold),
        )
    )

    def at_or_above(cuts: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
        """Hits, false alarms, and those of them that have hours: each (count, cuts)."""
        cells, size = rows * (len(cuts) + 1) + np.searchsorted(-cuts, -scores), count * (len(cuts) + 1)
        counts = (np.bincount(cells[chosen], minlength=size) for chosen in (is_hit, is_alarm, is_timed))
        return [each.reshape(count, -1)[:, :-1].cumsum(axis=1) for each in counts]

    # Every score changes only at a hit, so counts are kept at those alone, and at the threshold.
    cuts, few = (
        np.unique([*each, threshold])[::-1] for each in (scores[is_hit], _thinned(np.sort(scores[is_hit]), _MOST_CUTS))
    )
    whole = _scores(at_or_above(cuts, 0 * pools, 1), cuts == threshold, events.sum()[None], hours.sum()[None])
    counts = [weights @ each for each in at_or_above(few, pools, len(hours))]
    resampled = _scores(counts, few == threshold, weights @ events, weights @ hours)
    sizes = dict.fromkeys(whole, events) | {"precision": kept, "f1": (events + kept) / 2, RATE: timed}
    return _Tally(
        {name: np.r_[whole[name], resampled[name]] for name in whole},
        {name: each[:, None] * ~np.isnan(whole[name]) for name, each in sizes.items()},
    )


def _scores(
    counts: Sequence[np.ndarray], is_threshold: np.ndarray, events: np.ndarray, hours: np.ndarray
) -> dict[str, np.ndarray]:
    """Each score on each row of the (rows, cuts) counts."""
    (hits, alarms, timed), at = counts, int(is_threshold.argmax())
    events, hours = np.where(events > 0, events, np.nan), np.where(hours > 0, hours, np.nan)
    precisions = hits / np.maximum(hits + alarms, 1)
    return {
        "average_precision": (np.diff(hits, axis=1, prepend=0) * precisions).sum(axis=1) / events,
        "precision": np.where(hits[:, at] + alarms[:, at] > 0, precisions[:, at], np.nan),
        "recall": hits[:, at] / events,
        "f1": 2 * hits[:, at] / (events + hits[:, at] + alarms[:, at]),
        **{
            f"recall_at_{rate}_per_hour": (hits * (timed <= rate * hours[:, None] + _ROUNDING)).max(axis=1) / events
            + 0 * hours
            for rate in ALARM_RATES
        },
        RATE: timed[:, at] / hours,
    }


def _over_classes(tallies: Sequence[_Tally]) -> _Tally:
    """The mean over the classes that have a score. False alarms add up."""
    scores = {}
    for name in EVENT_SCORE_TITLES:
        rows = np.array([each.scores[name] for each in tallies])
        known = (~np.isnan(rows)).sum(axis=0)
        scores[name] = np.nansum(rows, axis=0) / np.where(known > 0, 1 if name == RATE else known, np.nan)
    return _Tally(scores, {name: np.hstack([each.sizes[name] for each in tallies]) for name in scores})


def _estimate(name: str, rows: np.ndarray, sizes: np.ndarray, hours: np.ndarray) -> Estimate:
    """Korn and Graubard's way: the evidence is as much as would vary as the resamples do.

    It is no more than if all events were independent, and no less than if each group's went alike.
    """
    value, resampled = float(rows[0]), rows[1:]
    if np.isnan(value):
        return Estimate(value, resampled, 0)
    if name == RATE:
        most, spread, groups = hours.sum(), value, np.count_nonzero(hours)
        least = most * independent_trials(sizes.sum(axis=1)) / sizes.sum() if value else most
    else:
        totals = sizes.sum(axis=0)[sizes.any(axis=0)]
        most, spread, groups = len(totals) ** 2 / (1 / totals).sum(), value * (1 - value), sizes.any(axis=1).sum()
        least = independent_trials(class_balanced(sizes))
    variance = variance_over(resampled, max(int(groups), FEWEST_GROUPS))
    evidence = min(most, max(least, spread / variance)) if variance else most
    return Estimate(value, resampled, float(evidence), name == RATE)


def event_report(
    stretches: Sequence[Stretch], matches: Sequence[Match], thresholds: Mapping[str, float]
) -> dict[str, Any]:
    """The scores over all classes, and those of each of `classes`, `sites` and `days`, as `metrics.json` holds them."""
    scores = score_events(stretches, matches, thresholds)

    def level(label: str | None, own: Sequence[Match]) -> dict[str, Any]:
        kept = [each for each in own if score_of(each.event) >= thresholds[each.event.label]]
        alarms = [each.stretch.entry.is_reviewed for each in kept if each.outcome == "false alarm"]
        events = Counter(each.stretch.group for each in own if each.outcome in ("hit", "missed"))
        hits = sum(each.outcome == "hit" for each in kept)
        return {name: each.known for name, each in scores[label].items()} | {
            "intervals": {name: each.interval for name, each in scores[label].items()},
            "events": events.total(),
            "groups_with_events": len(events),
            "hits": hits,
            "false_alarms": len(alarms),
            "false_alarms_outside_hours": alarms.count(False),
            "count_error": count_error(hits + len(alarms), events.total()),
        }

    return level(None, matches) | {
        "hours": sum(stretch.hours for stretch in stretches),
        "groups": len({stretch.group for stretch in stretches}),
        "classes": {
            label: level(label, own) | {"threshold": thresholds[label], "curve": _curve(own)}
            for label, own in _by_class(matches, thresholds).items()
        },
        **site_report(stretches, matches, thresholds),
    }


def event_caveats(report: Mapping[str, Any], group_noun: str) -> list[str]:
    """What the figures of an `event_report` cannot show."""
    caveats, classes = [], report["classes"]
    narrow = [label for label, each in classes.items() if 0 < each["groups_with_events"] < FEWEST_GROUPS]
    if report["groups"] < FEWEST_GROUPS:
        caveats.append(
            f"The scores are from only {counted(report['groups'], group_noun)}, so their intervals hold for more "
            f"audio of the same kind. Another {group_noun} could score outside them."
        )
    elif narrow:
        caveats.append(
            f"The events of {some(narrow, 10)} are from fewer than {counted(FEWEST_GROUPS, group_noun)}. "
            f"Another {group_noun} could score outside their intervals."
        )
    if not report["hours"]:
        caveats.append("Only marked events were reviewed, so these scores count no miss or false alarm elsewhere.")
    return caveats


def ranked(matches: Sequence[Match]) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Of one class: each distinct score, highest first; the hits and false alarms at or above it; and the events."""
    judged = [each for each in matches if each.outcome in ("hit", "false alarm")]
    scores, place = np.unique([-score_of(each.event) for each in judged], return_inverse=True)
    is_hit = np.array([each.outcome == "hit" for each in judged], bool)
    hits, alarms = (np.bincount(place[mask], minlength=len(scores)).cumsum() for mask in (is_hit, ~is_hit))
    return -scores, hits, alarms, sum(each.outcome in ("hit", "missed") for each in matches)


def average_precision(matches: Sequence[Match]) -> float:
    """Of one class; 0 if it has no events."""
    _, hits, alarms, events = ranked(matches)
    return float((np.diff(hits, prepend=0) * hits / (hits + alarms)).sum() / max(events, 1))


def _curve(matches: Sequence[Match]) -> list[list[float]]:
    """Threshold, recall and precision, at up to 100 of the hits."""
    scores, hits, alarms, events = ranked(matches)
    shown = _thinned(np.flatnonzero(np.diff(hits, prepend=0)), _CURVE_POINTS)
    return np.c_[scores[shown], hits[shown] / max(events, 1), hits[shown] / (hits + alarms)[shown]].round(6).tolist()


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    """Evenly picked, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]
