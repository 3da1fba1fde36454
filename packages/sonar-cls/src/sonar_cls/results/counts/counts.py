"""Corrected counts and confirmed presence, as rows and as a summary."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.reports import ReportTable

from sonar_cls.results.counts.detections import ALL
from sonar_cls.results.counts.misses import Heard, missed_in
from sonar_cls.results.counts.periods import NO_CLOCK, Per, period_name
from sonar_cls.results.counts.sampling import design_of
from sonar_cls.results.counts.site_thresholds import thresholds_by_site
from sonar_cls.results.counts.tallies import FEWEST_VERDICTS, WHOLE, tallies_of
from sonar_cls.results.counts.verdicts import UNJUDGED, Judged
from sonar_cls.wording import counted, some

CONFIRMED, POSSIBLE, NOT_DETECTED = "confirmed", "possible", "not detected"
_COUNTS = ("detections", "confirmed", "rejected", "unsure", "relabelled", "carried_over", "sampled")
FIRST_SAMPLE = 200
_ROWS_SHOWN, _CLASSES_NAMED, _FIRST_AT_A_SITE = 24, 3, 20
Row = dict[str, Any]


def counts_of(
    judged: Judged,
    per: Per = "day",
    calls_to_confirm: int = 1,
    threshold: float | None = None,
    heard: Sequence[Heard] = (),
) -> "Counts":
    """Detections below `threshold` are estimated apart, as misses. So are the calls in what was `heard` whole."""
    if calls_to_confirm < 1:
        raise InputError(f"`calls_to_confirm` must be 1 or more, not {calls_to_confirm}.")
    if threshold is not None and (math.isnan(threshold) or np.isnan(judged.detections.score).any()):
        raise InputError("`threshold` must be a number, and needs a score for every detection.")
    if threshold is not None and len(scores := judged.detections.score) and threshold > max(1, scores.max()):
        raise InputError(f"`threshold` is {threshold:g}, but the scores run from {scores.min():g} to {scores.max():g}.")
    return Counts(judged, per, calls_to_confirm, threshold, heard)


class Counts:
    """What `count` found. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        columns: Those of each row.
        warnings: Sentences on what could not be counted, and on how far to trust the rest.
        disagreements: A row for each detection on which verdicts differ.
        missed: A row for each class and recorder with audio that a person went through whole.
        sample_size: How many of the verdicts are a random sample.
    """

    def __init__(
        self, judged: Judged, per: Per, calls_to_confirm: int, threshold: float | None, heard: Sequence[Heard]
    ) -> None:
        self.judged, self.per, self.calls_to_confirm, self.threshold = judged, per, calls_to_confirm, threshold
        self.tallies = tallies_of(judged, per, threshold)
        self.columns = ("recorder", per, "label", *_COUNTS, "estimate", "low", "high", "presence", "recorded_hours")
        self.disagreements, self.sample_size = judged.disagreements, int(self.tallies.sample.sizes.sum())
        self._gaps = self.tallies.sample.drawn[judged.status[self.tallies.sample.drawn] == UNJUDGED]
        self.missed, notes = missed_in(judged, heard, threshold)
        self.warnings: list[str] = [*judged.detections.notes, *judged.warnings.values(), *self._caveats(), *notes]
        is_below = self.tallies.rows["label"] >= len(self.tallies.classes)
        self.rows, self._below = self.tallies.rows[~is_below], self.tallies.rows[is_below]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return self.as_rows(self.rows)

    @property
    def period_rows(self) -> np.ndarray:
        """Those of `rows` that are of one recorder and one period, and so no total."""
        return self.rows[(self.rows["period"] != WHOLE) & (self.rows["recorder"] != WHOLE)]

    def as_rows(self, rows: np.ndarray) -> Iterator[Row]:
        """Some of `rows`, with names in place of numbers."""
        recorders, classes = self.judged.detections.recorders, self.tallies.classes
        name_of = cache(partial(period_name, per=self.per))
        for row in rows:
            recorder, period, label, *counts, low, high, heard, estimate, hours = row.item()
            may_be = heard or high or row["carried_over"]
            presence = CONFIRMED if heard >= self.calls_to_confirm else POSSIBLE if may_be else NOT_DETECTED
            names = (ALL if recorder == WHOLE else recorders[recorder], ALL if period == WHOLE else name_of(period))
            figures = (*counts, None if math.isnan(estimate) else round(estimate), low, high)
            effort = None if math.isnan(hours) else round(hours, 6)
            yield dict(
                zip(self.columns, (*names, classes[label % len(classes)], *figures, presence, effort), strict=True)
            )

    def totals(self) -> list[Row]:
        """The rows of the whole time, each with about how many more sampled verdicts would halve its interval."""
        rows = self.as_rows(self.rows[self.rows["period"] == WHOLE])
        return [row | {"verdicts_to_halve": _verdicts_to_halve(row)} for row in rows]

    def next_sample(self) -> tuple[str, int] | None:
        """What more verdicts would do, and the size of sample to judge for that. None if all is judged."""
        d = self.judged.detections
        if not (more := sum(row["verdicts_to_halve"] for row in self.totals() if row["recorder"] == ALL)):
            return None
        if len(self._gaps):
            return "fill the sample's gaps", int((design_of(d).turn <= design_of(d).turn[self._gaps].max()).sum())
        if self.sample_size < FEWEST_VERDICTS:
            return "get estimates", min(len(d), FIRST_SAMPLE)
        return "halve the intervals", min(len(d), self.sample_size + more)

    def below_threshold(self) -> list[Row]:
        """Totals of the detections that `threshold` left out. The true calls among them were missed."""
        return [*self.as_rows(self._below[self._below["period"] == WHOLE])]

    def thresholds(self, precision: float | None = None, false_alarms_per_hour: float | None = None) -> list[Row]:
        """For each class at each recorder with a sample, the lowest threshold that gives one of these.

        By default it is for a precision of 0.9: nine detections in ten are true.
        """
        return thresholds_by_site(self.judged, precision, false_alarms_per_hour)

    def summary(self) -> str:
        """The result in a sentence."""
        totals = sorted((row for row in self.totals() if row["recorder"] == ALL), key=lambda row: -row["detections"])
        if not (totals := [row for row in totals if row["detections"]]):
            return "There are no detections to count."
        parts = [
            f"of {counted(row['detections'], 'detection')} of {some([row['label']])}, {_true_ones(row)}"
            for row in totals[:_CLASSES_NAMED]
        ]
        more = [f"the table has {counted(len(totals) - len(parts), 'more class')}"] * (len(totals) > len(parts))
        return "O" + "; ".join([*parts, *more])[1:] + "."

    def table(self) -> ReportTable:
        """Each class at each recorder, those with the most detections first if they are many."""
        own = self.period_rows
        width, recorders = len(self.tallies.classes), len(self.judged.detections.recorders)
        site = own["recorder"] * width + own["label"]
        periods = np.bincount(site, minlength=width * recorders)
        confirmed = np.bincount(site[own["heard"] >= self.calls_to_confirm], minlength=len(periods))
        totals = self.rows[(self.rows["period"] == WHOLE) & (self.rows["recorder"] != WHOLE)]
        totals = totals[np.argsort(-totals["detections"] * (len(totals) > _ROWS_SHOWN), kind="stable")]
        cells = []
        for place, row in zip(totals["recorder"] * width + totals["label"], self.as_rows(totals), strict=True):
            names = (some([row["recorder"] or "unnamed"]), some([row["label"]]))
            presence = f"{confirmed[place]:,} of {periods[place]:,}" if periods[place] else row["presence"]
            cells.append([*names, *(f"{row[n]:,}" for n in _COUNTS[:3]), *interval_cells(row), presence])
        last = f"{self.per}s confirmed" if periods.any() else "presence"
        true = f"true {self.judged.detections.sound}s"
        return ReportTable(["Recorder", "class", *_COUNTS[:3], true, "95% interval", last], cells)

    def as_text(self) -> str:
        table = self.table()
        lines = [self.summary()]
        lines += ["", ReportTable(table.columns, table.rows[:_ROWS_SHOWN]).as_text()] * bool(table.rows)
        lines += [f"and {len(table.rows) - _ROWS_SHOWN:,} more rows"] * (len(table.rows) > _ROWS_SHOWN)
        return "\n".join(lines)

    def _caveats(self) -> Iterator[str]:
        d, status, rows = self.judged.detections, self.judged.status, self.tallies.rows
        if untimed := int((d.hour == NO_CLOCK).sum()):
            yield (
                f"With no clock time, {counted(untimed, 'detection')} can be counted only in the totals, and not by "
                f"{self.per}."
            )
        if len(d) and np.isnan(d.score).all():
            yield "The table has no scores, so it gives no thresholds, and its intervals may be wider."
        if len(d) and not any(each.hours for each in d.recordings):
            yield "The table does not say how much audio was searched, so periods without detections have no row."
        if gaps := len(self._gaps):
            yield (
                f"The sample has no verdict on {counted(gaps, 'detection')}, since cards were skipped or the table "
                "has changed. Until they are judged they count as unsure, which widens the intervals."
            )
        sites = rows[
            (rows["period"] == WHOLE) & (rows["recorder"] != WHOLE) & (rows["label"] < len(self.tallies.classes))
        ]
        if status.any() and len(bare := sites[np.isnan(sites["estimate"])]):
            names = (" at ".join(filter(None, (row["label"], row["recorder"]))) for row in self.as_rows(bare))
            yield (
                f"There is no estimate for {some(names)}: fewer than {FEWEST_VERDICTS} of the verdicts there are from "
                "this table's random sample."
            )


def interval_cells(row: Row) -> list[str]:
    estimate = "unknown" if row["estimate"] is None else f"{row['estimate']:,}"
    return [estimate, "exact" if row["low"] == row["high"] else f"{row['low']:,} to {row['high']:,}"]


def _true_ones(row: Row) -> str:
    if row["low"] == row["high"]:
        return f"{row['low']:,} {'is' if row['low'] == 1 else 'are'} true"
    if row["estimate"] is None:
        return f"anything from {row['low']:,} to {row['high']:,} may be true"
    return f"about {row['estimate']:,} are true (95% interval {row['low']:,} to {row['high']:,})"


def _verdicts_to_halve(row: Row) -> int:
    """An interval shrinks as the root of its sample; but as the sample itself while every verdict agrees."""
    size, whole = row["sampled"], row["detections"]
    unjudged = whole - row["confirmed"] - row["rejected"] - row["unsure"]
    if size < FEWEST_VERDICTS:
        return int(min(unjudged, _FIRST_AT_A_SITE))
    times = 4 if row["confirmed"] and row["rejected"] else 2
    return int(min(unjudged, math.ceil(times / (1 / size + (times - 1) / whole)) - size))
