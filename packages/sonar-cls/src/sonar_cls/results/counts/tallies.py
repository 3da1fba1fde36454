"""The figures of every row of a count, as arrays: by recorder and period, by recorder, by period, and in all."""

from dataclasses import dataclass

import numpy as np
from petl_methods import InputError

from sonar_cls.results.counts.detections import MOST_ROWS
from sonar_cls.results.counts.estimates import WORTH, Sample, estimates_of, sample_in
from sonar_cls.results.counts.periods import NO_CLOCK, Per, numbered, periods_of
from sonar_cls.results.counts.verdicts import ACCEPTED, REJECTED, UNJUDGED, UNSURE, Judged

WHOLE = 2**31
ROW = np.dtype(
    [(name, "i8") for name in ("recorder", "period", "label")]
    + [(name, "i4") for name in ("detections", "confirmed", "rejected", "unsure", "relabelled", "carried_over")]
    + [(name, "i4") for name in ("sampled", "low", "high", "heard")]
    + [("estimate", "f8"), ("recorded_hours", "f8")]
)
# A smaller sample gives an interval, but no estimate of its own.
FEWEST_VERDICTS = 3
# In a total, recorders with smaller samples are taken together: one or two verdicts show nothing of their own spread.
_FEWEST_APART = 10
# A row still has an estimate if no more than this share of it has none.
_MOST_UNKNOWN = 0.1


@dataclass(frozen=True)
class Tallies:
    """`rows` are `ROW`s in order, whose recorder or period is `WHOLE` in a total.

    Detections below the threshold have rows of their own, whose label is further on by the number of `classes`.
    A row's `heard` is how many accepted sounds were there for any part of it, which is what confirms presence.
    `sample` is that of each class at each recorder.
    """

    rows: np.ndarray
    classes: list[str]
    sample: Sample


def tallies_of(judged: Judged, per: Per, threshold: float | None) -> Tallies:
    d = judged.detections
    classes = [*dict.fromkeys([*d.classes, *judged.relabelled.values()])]
    label = d.label if threshold is None else d.label + len(classes) * (d.score < threshold)
    found, searched = (d.recorder, periods_of(d.hour, per), label), _searched(judged, per)
    # Two detections of one sound may both have been given its right class.
    sounds = {(d.recording[i], d.start[i], classes.index(name)): i for i, name in judged.relabelled.items()}
    others = np.array([*sounds.values()], int)
    relabelled = (found[0][others], found[1][others], np.array([each[2] for each in sounds], int))
    # A sound counts once, where it starts, but is present in every period that it runs into.
    true_label, is_true = np.where(judged.status == REJECTED, -1, label), judged.status == ACCEPTED
    true_label[others], is_true[others] = relabelled[2], True
    late, later = d.carried_over(per)
    late, later = late[true_label[late] >= 0], later[true_label[late] >= 0]
    parts = found, searched, relabelled, (d.recorder[late], later, true_label[late])
    periods, places = numbered(np.concatenate([each[1] for each in parts]))
    periods, width = np.r_[periods, WHOLE], 2 * len(classes)
    recorder, labels = (np.concatenate([each[at] for each in parts]) for at in (0, 2))

    def level(
        recorder: np.ndarray | int, period: np.ndarray | int, finer: _Level | None, wider: _Level | None
    ) -> _Level:
        keys, row = numbered((recorder * len(periods) + period) * width + labels)
        rows = np.zeros(len(keys), ROW)
        rows["label"], rows["period"] = keys % width, periods[keys // width % len(periods)]
        rows["recorder"] = keys // width // len(periods) if finer is None else WHOLE
        row, of_effort, of_others, of_late = np.split(row, np.cumsum([len(each[0]) for each in parts[:-1]]))
        is_known = np.bincount(of_effort, minlength=len(rows)) > 0
        rows["recorded_hours"] = np.where(is_known, np.bincount(of_effort, searched[3], len(rows)), np.nan)
        rows["relabelled"] = np.bincount(of_others, minlength=len(rows))
        is_by_period = rows["period"] != WHOLE
        rows["carried_over"] = np.bincount(of_late, minlength=len(rows)) * is_by_period
        rows["heard"] = rows["relabelled"] + np.bincount(of_late, is_true[late], len(rows)) * is_by_period
        return _filled(judged, rows, row, finer, wider)

    sites = level(recorder, len(periods) - 1, None, None)
    levels = [sites, level(0, len(periods) - 1, sites, None)]
    if (periods[:-1] != NO_CLOCK).any():
        levels.append(level(recorder, places, None, sites))
        levels += [level(0, places, levels[-1], sites)] if len(d.recorders) > 1 else []
    rows = np.concatenate([each.rows for each in levels])
    has_own, is_recorded = (rows["detections"] > 0) | (rows["relabelled"] > 0), ~np.isnan(rows["recorded_hours"])
    # A passage may bridge an hour in which nothing was recorded.
    has_late = (rows["carried_over"] > 0) & (is_recorded | (d.effort is None))
    rows = rows[(rows["period"] != NO_CLOCK) & (has_own | has_late | (is_recorded & d.is_whole))]
    return Tallies(rows[np.lexsort((rows["label"], rows["period"], rows["recorder"]))], classes, sites.sample)


@dataclass(frozen=True)
class _Level:
    rows: np.ndarray
    sample: Sample
    chance: np.ndarray


def _filled(judged: Judged, rows: np.ndarray, row: np.ndarray, finer: _Level | None, wider: _Level | None) -> _Level:
    """A total is built from the groups of the `finer` level. A row with too few verdicts takes the `wider` estimate."""
    group, status = row, judged.status
    if finer:
        is_apart = (finer.sample.sizes >= _FEWEST_APART)[finer.sample.group]
        group = np.where(is_apart, len(rows) + finer.sample.group, row)
    sample = sample_in(judged, group)
    estimates = estimates_of(judged, sample, row, len(rows))
    by_status = np.bincount(4 * row + status, minlength=4 * len(rows)).reshape(-1, 4)
    rows["detections"], rows["low"], rows["high"] = by_status.sum(axis=1), estimates.low, estimates.high
    rows["confirmed"], rows["rejected"], rows["unsure"] = by_status.T[[ACCEPTED, REJECTED, UNSURE]]
    rows["heard"] += rows["confirmed"]
    row_of = np.zeros(len(sample.sizes), int)
    row_of[group] = row
    rows["sampled"] = np.bincount(row_of, sample.sizes, len(rows))

    chance = np.where((sample.sizes < FEWEST_VERDICTS)[group], np.nan, estimates.chance)
    if wider:
        chance = np.where(np.isnan(chance) & (status == UNJUDGED), wider.chance, chance)
    is_judged = np.flatnonzero(np.isnan(chance) & (status != UNJUDGED))
    chance[is_judged] = WORTH[status[is_judged]]
    is_known = np.bincount(row, np.isnan(chance), len(rows)) <= _MOST_UNKNOWN * rows["detections"]
    total = np.bincount(row, np.nan_to_num(chance, nan=0.5), len(rows))
    rows["estimate"] = np.where(is_known, total.clip(rows["low"], rows["high"]), np.nan)
    return _Level(rows, sample, chance)


def _searched(judged: Judged, per: Per) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The recorder, period, class and hours of signal of all that was searched."""
    d, parts, size = judged.detections, [np.empty((4, 0))], 0
    untimed: dict[str, float] = {}
    for each in d.recordings:
        if each.hours and not each.clock:
            untimed[each.recorder] = untimed.get(each.recorder, 0) + each.hours
    for place, name in enumerate(d.recorders):
        if name in d.efforts:
            periods, firsts = np.unique(periods_of(d.efforts[name].hours, per), return_index=True)
            if (size := size + len(periods) * len(d.classes)) > MOST_ROWS:
                raise InputError(f"Counts by {per} would have over {MOST_ROWS:,} rows. Give `per` a longer period.")
            hours = np.add.reduceat(d.efforts[name].recorded, firsts)
            period, label = np.nonzero(hours)
            parts.append(np.stack([np.full(len(label), place), periods[period], label, hours[period, label]]))
        if name in untimed:
            parts.append(np.stack(np.broadcast_arrays(place, NO_CLOCK, np.arange(len(d.classes)), untimed[name])))
    recorder, period, label, hours = np.hstack(parts)
    return recorder.astype(int), period.astype(int), label.astype(int), hours
