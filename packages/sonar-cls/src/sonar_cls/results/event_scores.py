"""Event scores, with intervals from resampling whole days, sites or recordings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from petl_methods.experiment.reports import interval, resample_weights

from sonar_cls.results.class_scores import MIN_GROUPS, Scores
from sonar_cls.results.matching import Match, Stretch, score_of

ALARM_RATES = (1, 5)
EVENT_SCORE_TITLES = {
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    **{f"recall_at_{rate}_per_hour": f"recall at {rate} false alarm{'s' * (rate > 1)} an hour" for rate in ALARM_RATES},
    "false_alarms_per_hour": "false alarms an hour",
}
# More groups than this are pooled at random, which leaves a bootstrap's spread as it is and bounds its cost.
_MOST_GROUPS = 200
_CURVE_POINTS = 100
_RESAMPLES = 1000
# Ten stretches of six minutes are an hour, though their hours add up to a little less.
_ROUNDING = 1e-9


def score_events(stretches: Sequence[Stretch], matches: Sequence[Match], thresholds: Mapping[str, float]) -> Scores:
    """Each score is (classes,), in the order of `thresholds`, and NaN where there is nothing to measure it by."""
    names = sorted({stretch.group for stretch in stretches})
    pools = np.random.default_rng(0).permutation(len(names)) % _MOST_GROUPS
    pool_of, count = dict(zip(names, pools.tolist(), strict=True)), int(pools.max()) + 1
    weights = np.vstack([np.ones(count), resample_weights(count, _RESAMPLES)])
    hours = weights @ np.bincount(
        [pool_of[each.group] for each in stretches], [each.hours for each in stretches], count
    )
    by_class = [
        _class_scores([each for each in matches if each.event.label == label], pool_of, weights, hours, threshold)
        for label, threshold in thresholds.items()
    ]
    scores = {name: np.stack([each[name] for each in by_class], axis=1) for name in EVENT_SCORE_TITLES}
    return Scores({name: rows[0] for name, rows in scores.items()}, {name: rows[1:] for name, rows in scores.items()})


def _class_scores(
    matches: Sequence[Match], pool_of: Mapping[str, int], weights: np.ndarray, hours: np.ndarray, threshold: float
) -> dict[str, np.ndarray]:
    """Each score on each row of `weights`."""
    pools = np.array([pool_of[each.stretch.group] for each in matches], np.int64)
    outcomes, scores = (
        np.array([each.outcome for each in matches], str),
        np.array([score_of(each.event) for each in matches]),
    )
    count = weights.shape[1]
    events = weights @ np.bincount(pools[(outcomes == "hit") | (outcomes == "missed")], minlength=count)
    events = np.where(events > 0, events, np.nan)
    # Every score changes only at a hit, so counts are kept at those alone, and at the threshold.
    cuts = np.unique([*scores[outcomes == "hit"], threshold])[::-1]

    def at_or_above(chosen: np.ndarray) -> np.ndarray:
        counts = np.zeros((count, len(cuts) + 1))
        np.add.at(counts, (pools[chosen], np.searchsorted(-cuts, -scores[chosen])), 1)
        return weights @ counts[:, :-1].cumsum(axis=1)

    hits, alarms = at_or_above(outcomes == "hit"), at_or_above(outcomes == "false alarm")
    # A rejected detection in audio that was not reviewed adds no hours, so it is no part of a rate.
    timed = at_or_above((outcomes == "false alarm") & np.array([e.stretch.entry.is_reviewed for e in matches], bool))
    at = int(np.searchsorted(-cuts, -threshold))
    precisions, hours = hits / np.maximum(hits + alarms, 1), np.where(hours > 0, hours, np.nan)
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
        "false_alarms_per_hour": timed[:, at] / hours,
    }


def over_classes(name: str, values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, of the classes that have the score. False alarms add up."""
    known = (~np.isnan(values)).sum(axis=-1)
    total = np.where(known > 0, np.nansum(values, axis=-1), np.nan)
    return total if name == "false_alarms_per_hour" else total / np.maximum(known, 1)


def event_report(
    stretches: Sequence[Stretch], matches: Sequence[Match], thresholds: Mapping[str, float]
) -> dict[str, Any]:
    """The scores over all classes, with each class's under `classes`, as `metrics.json` holds them."""
    scores, groups = score_events(stretches, matches, thresholds), len({stretch.group for stretch in stretches})

    def level(index: int | None, own: Sequence[Match]) -> dict[str, Any]:
        def pick(name: str, values: np.ndarray) -> np.ndarray:
            return over_classes(name, values) if index is None else values[..., index]

        events = [each for each in own if each.outcome in ("hit", "missed")]
        values = {name: float(pick(name, each)) for name, each in scores.values.items()}
        with_events = len({each.stretch.group for each in events})
        kept = [each.outcome for each in own if score_of(each.event) >= thresholds[each.event.label]]
        return {name: None if np.isnan(value) else value for name, value in values.items()} | {
            "intervals": {
                name: list(interval(pick(name, scores.resampled[name])))
                if not np.isnan(value) and (groups if name == "false_alarms_per_hour" else with_events) >= MIN_GROUPS
                else None
                for name, value in values.items()
            },
            "events": len(events),
            "hits": kept.count("hit"),
            "false_alarms": kept.count("false alarm"),
        }

    classes = {}
    for index, (label, threshold) in enumerate(thresholds.items()):
        own = [each for each in matches if each.event.label == label]
        classes[label] = level(index, own) | {"threshold": threshold, "curve": _curve(own)}
    hours = sum(stretch.hours for stretch in stretches)
    return level(None, matches) | {"hours": hours, "groups": groups, "classes": classes}


def ranked(matches: Sequence[Match]) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Of one class: each distinct score, highest first; the hits and false alarms at or above it; and the events."""
    judged = [each for each in matches if each.outcome in ("hit", "false alarm")]
    scores, place = np.unique([-score_of(each.event) for each in judged], return_inverse=True)
    is_hit = np.array([each.outcome == "hit" for each in judged], bool)
    hits, alarms = (np.bincount(place[mask], minlength=len(scores)).cumsum() for mask in (is_hit, ~is_hit))
    return -scores, hits, alarms, sum(each.outcome in ("hit", "missed") for each in matches)


def _curve(matches: Sequence[Match]) -> list[list[float]]:
    """Threshold, recall and precision, at up to 100 of the hits."""
    scores, hits, alarms, events = ranked(matches)
    at_hits = np.flatnonzero(np.diff(hits, prepend=0))
    shown = at_hits[np.unique(np.linspace(0, len(at_hits) - 1, min(len(at_hits), _CURVE_POINTS)).round().astype(int))]
    return np.c_[scores[shown], hits[shown] / max(events, 1), hits[shown] / (hits + alarms)[shown]].round(6).tolist()
