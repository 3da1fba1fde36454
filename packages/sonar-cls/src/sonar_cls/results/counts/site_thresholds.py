"""A threshold for each class at each recorder, from the verdicts on its sample; and the table that holds them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.rows import read_numbers
from sonar_cls.data.corpora.columns import read_rows, tidy
from sonar_cls.results.counts.detections import Recording, named
from sonar_cls.results.counts.estimates import sample_in
from sonar_cls.results.counts.tallies import FEWEST_VERDICTS
from sonar_cls.results.counts.verdicts import ACCEPTED, Judged
from sonar_cls.results.findings import Findings
from sonar_cls.wording import some

THRESHOLD_COLUMNS = ("recorder", "label", "threshold", "detections", "precision", "false_alarms_per_hour", "note")
PRECISION = 0.9


def check_wanted(precision: float | None, false_alarms_per_hour: float | None) -> None:
    if precision is not None and false_alarms_per_hour is not None:
        raise InputError("give `precision` or `false_alarms_per_hour`, not both.")
    if precision is not None and not 0 < precision <= 1:
        raise InputError(f"`precision` is a share, above 0 and up to 1, not {precision:g}.")
    if false_alarms_per_hour is not None and not 0 <= false_alarms_per_hour < math.inf:
        raise InputError(f"`false_alarms_per_hour` must be 0 or more, not {false_alarms_per_hour:g}.")


def thresholds_by_site(
    judged: Judged, precision: float | None, false_alarms_per_hour: float | None
) -> list[dict[str, Any]]:
    """Unsure and skipped verdicts count as false, and so does one more that was not drawn.

    Without that one, the search would stop wherever the sample happened to flatter the detector.
    """
    check_wanted(precision, false_alarms_per_hour)
    d, rows = judged.detections, []
    sample, by_site = sample_in(judged, d.site), np.argsort(d.site, kind="stable")
    bounds, weights = np.searchsorted(d.site[by_site], np.arange(len(sample.sizes) + 1)), sample.is_top.astype(float)
    weights[sample.drawn] = 1 + sample.stands_for(sample.drawn)
    hours = _hours(judged)
    for site in np.flatnonzero(sample.sizes).tolist():
        own, (recorder, label) = by_site[bounds[site] : bounds[site + 1]], divmod(site, len(d.classes))
        if np.isnan(d.score[own]).any() or sample.sizes[site] < min(FEWEST_VERDICTS, len(own)):
            continue
        if false_alarms_per_hour is not None and not hours[recorder, label]:
            raise InputError(
                "`false_alarms_per_hour` needs the hours searched, which this table lacks. Use `precision`."
            )
        scores, own = np.sort(d.score[own]), own[weights[own] > 0]
        own = own[np.argsort(-d.score[own], kind="stable")]
        weight, is_true = weights[own], judged.status[own] == ACCEPTED
        cuts = np.r_[d.score[own[:-1]], scores[0]]
        kept = np.asarray(len(scores) - np.searchsorted(scores, cuts))
        false, undrawn = (weight * ~is_true).cumsum(), (weight - 1).cumsum() / np.arange(1, len(own) + 1)
        cautious = (false + undrawn) / weight.cumsum()
        if false_alarms_per_hour is None:
            fits = cautious <= 1 - (precision or PRECISION) + 1e-9
        else:
            fits = cautious * kept <= false_alarms_per_hour * hours[recorder, label] + 1e-9
        row: dict[str, Any] = {"recorder": d.recorders[recorder], "label": d.classes[label]}
        if len(places := np.flatnonzero(fits & np.r_[np.diff(d.score[own]) < 0, True])):
            share = float(false[at := int(places[-1])] / weight[: at + 1].sum())
            rate = round(share * kept[at] / hours[recorder, label], 2) if hours[recorder, label] else None
            figures: tuple[object, ...] = (float(cuts[at]), int(kept[at]), round(1 - share, 3), rate, "")
        elif is_true.any():
            figures = (None, None, None, None, "The sample supports no threshold. Judge more, or ask for less.")
        else:
            note = f"No {d.sound} was accepted, so this lies above every detection."
            # Far enough above to stay so when a spreadsheet rounds it.
            above = scores[-1] + 1e-6 if scores[-1] > 1 else min(scores[-1] + 1e-6, math.nextafter(1, 2))
            figures = (float(above), 0, None, None, note)
        rows.append(row | dict(zip(THRESHOLD_COLUMNS[2:], figures, strict=True)))
    return rows


def _hours(judged: Judged) -> np.ndarray:
    """(recorders, classes) of signal, or 0 where that is not known."""
    d = judged.detections
    hours, places = np.zeros((len(d.recorders), len(d.classes))), {name: at for at, name in enumerate(d.recorders)}
    for name, effort in d.efforts.items():
        hours[places[name]] += effort.recorded.sum(axis=0)
    for each in d.recordings:
        hours[places[each.recorder]] += 0 if each.clock else each.hours or 0
    return hours


def thresholds_for(
    table: Path, recordings: Iterable[Findings], classes: Collection[str]
) -> dict[str, dict[str, float]]:
    """The table's thresholds for the recorders that are here. `count` may have added a zone to a recorder's name."""
    files = [*recordings]
    names = named([Recording(str(each.path.absolute()), each.recorder, each.clock) for each in files])
    recorders = {name.recorder.casefold(): each.recorder for name, each in zip(names, files, strict=True)}
    labels = {label.casefold(): label for label in classes}
    given, own = _read(table), defaultdict[str, dict[str, float]](dict)
    for (recorder, label), value in given.items():
        if label.casefold() not in labels:
            raise InputError(f"{table} has a threshold for {some([label])}, but the run's classes are {some(classes)}.")
        if (here := recorders.get(recorder.casefold())) is None:
            continue
        if own[here].setdefault(labels[label.casefold()], value) != value:
            raise InputError(f"{table} has several thresholds for one recorder, in different time zones. Keep one.")
    if given and not own:
        theirs, ours = (
            {name or "unnamed" for name in each} for each in ((name for name, _ in given), recorders.values())
        )
        raise InputError(
            f"{table} is for the recorders {some(sorted(theirs))}, but these are {some(sorted(ours))}. Give the same "
            "folders and `group_by` as for that survey, or correct the table's names."
        )
    return dict(own)


def _read(path: Path) -> dict[tuple[str, str], float]:
    """By recorder and class. A row with an empty threshold is left out."""
    wanted = {*THRESHOLD_COLUMNS[:3]}
    _, rows, lines = read_rows(path, wanted.issubset, "the columns recorder, label and threshold")
    thresholds: dict[tuple[str, str], float] = {}
    for row, line, value in zip(rows, lines, read_numbers(path, "threshold", rows, lines), strict=True):
        if value is not None and not 0 <= value <= 1 + 1e-9:
            raise InputError(f"{path}, line {line}: the threshold is {value:g}. Write a score from 0 to 1.")
        if value is not None and thresholds.setdefault((tidy(row["recorder"]), tidy(row["label"])), value) != value:
            raise InputError(f"{path}, line {line}: that recorder and class have two thresholds. Keep one.")
    return thresholds
