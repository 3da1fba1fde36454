"""Event scores at each site and on each day, since a pooled figure hides one that fails."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from sonar_cls.results.matching import Match, Stretch, score_of

# The fields of an entry that name a row. The last is what the breakdown is by.
BREAKDOWNS = {"sites": ("site",), "days": ("site", "day")}


def count_error(detections: int, events: int) -> float | None:
    """How many too many were counted, as a share of the events. Too few is negative."""
    return (detections - events) / events if events else None


def site_report(
    stretches: Sequence[Stretch], matches: Sequence[Match], thresholds: Mapping[str, float]
) -> dict[str, list[dict[str, Any]]]:
    """Each breakdown that is known for any stretch. The other stretches have rows too, so that the rows add up."""
    judged, report = [each for each in matches if each.outcome != "ignored"], {}
    for breakdown, fields in BREAKDOWNS.items():
        if not any(getattr(each.entry, fields[-1]) for each in stretches):
            continue
        key_of = attrgetter(*fields)
        ordered = sorted((each.entry for each in stretches), key=lambda entry: (entry.site or "", entry.day or ""))
        entries = {key_of(entry): entry for entry in ordered}
        row_of = {key: row for row, key in enumerate(entries)}
        hours = np.bincount([row_of[key_of(each.entry)] for each in stretches], [each.hours for each in stretches])
        rows = np.array([row_of[key_of(each.stretch.entry)] for each in judged], np.int64)
        report[breakdown] = [
            {name: getattr(entry, name) for name in fields} | scores
            for entry, scores in zip(entries.values(), _scores(judged, rows, hours, thresholds), strict=True)
        ]
    return report


def _scores(
    matches: Sequence[Match], rows: np.ndarray, hours: np.ndarray, thresholds: Mapping[str, float]
) -> list[dict[str, Any]]:
    """By the rules of the pooled scores, but for every row and class at once, since there can be thousands."""
    column_of = {label: column for column, label in enumerate(thresholds)}
    columns = np.array([column_of[each.event.label] for each in matches], np.int64)
    cells, scores = rows * len(thresholds) + columns, np.array([score_of(each.event) for each in matches])
    is_hit, is_alarm = (np.array([each.outcome == kind for each in matches], bool) for kind in ("hit", "false alarm"))
    is_found, is_kept = is_hit | is_alarm, scores >= np.array([*thresholds.values()])[columns]
    is_timed = np.array([each.stretch.entry.is_reviewed for each in matches], bool)

    def total(chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cells[chosen], weights, len(hours) * len(thresholds)).reshape(len(hours), -1)

    events, hits, alarms = total(~is_alarm), total(is_hit & is_kept), total(is_alarm & is_kept)
    precisions = _precisions(cells[is_found], scores[is_found], is_hit[is_found])
    figures = {
        "hours": hours,
        "events": events.sum(axis=1),
        "hits": hits.sum(axis=1),
        "false_alarms": alarms.sum(axis=1),
        "precision": _mean_share(hits, hits + alarms),
        "recall": _mean_share(hits, events),
        "f1": _mean_share(2 * hits, (events + hits + alarms) * (events > 0)),
        "average_precision": _mean_share(total(is_found, precisions * is_hit[is_found]), events),
        "false_alarms_per_hour": _ratio(total(is_alarm & is_kept & is_timed).sum(axis=1), hours),
    }
    levels = (
        {name: None if np.isnan(each[row]) else each[row].item() for name, each in figures.items()}
        for row in range(len(hours))
    )
    found, marked = (hits + alarms).sum(axis=1).tolist(), figures["events"].tolist()
    return [level | {"count_error": count_error(found[row], marked[row])} for row, level in enumerate(levels)]


def _precisions(cells: np.ndarray, scores: np.ndarray, is_hit: np.ndarray) -> np.ndarray:
    """For each detection, the share of hits among those of its cell that score at least as much."""
    # One whole number sorts by cell, and then by falling score.
    keys = cells * len(cells) + np.unique(-scores, return_inverse=True)[1]
    ordered, hits = np.sort(keys), np.r_[0, is_hit[np.argsort(keys)].cumsum()]
    first, end = np.searchsorted(ordered, cells * len(cells)), np.searchsorted(ordered, keys, "right")
    return _ratio(hits[end] - hits[first], end - first)


def _mean_share(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Of (rows, classes), over the classes that have a share."""
    return _ratio(np.nansum(_ratio(parts, wholes), axis=1), np.count_nonzero(wholes, axis=1))


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))
