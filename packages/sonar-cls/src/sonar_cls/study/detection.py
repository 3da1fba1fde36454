"""The part of a study's report that compares detectors, by the average precision of their events."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
from petl_methods.experiment.files import read_table
from petl_methods.experiment.reports import (
    ReportTable,
    Section,
    interval,
    mean_and_deviation,
    paired_difference,
    with_seed_noise,
)

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.class_scores import MIN_GROUPS
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES, over_classes, score_events
from sonar_cls.results.matching import Match, Stretch
from sonar_cls.study.results import MethodResult

_HEADLINE = "average_precision"


def detection_sections(results: list[MethodResult], baseline: str, tested: Mapping[str, Entry]) -> list[Section]:
    """`tested` has an entry of each group that any fold tests, so that all methods get the same resamples."""
    stretches = {group: Stretch(entry, group, 0, 0, ()) for group, entry in tested.items()}
    scores = {result.name: _average_precisions(result, stretches) for result in results}
    has_intervals = len(stretches) >= MIN_GROUPS
    rows = []
    for result in results:
        values, resampled = scores[result.name]
        row = [result.name, _shown(result, "validation", _HEADLINE), mean_and_deviation((100 * values).tolist())]
        if has_intervals:
            low, high = np.clip(np.multiply(interval(with_seed_noise(values, resampled)), 100), 0, 100)
            gain = paired_difference(values, resampled, *scores[baseline])
            minus = f"{100 * gain.value:+z.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
            row += [f"{low:.1f} to {high:.1f}", *(["", ""] if result.name == baseline else [minus, gain.verdict])]
        rows.append(row)
    columns = ["Method", "Validation", "Test"]
    text = "Of events, in percent, averaged over classes, as the mean and standard deviation over seeds. "
    if has_intervals:
        columns += ["95% interval", f"Minus {baseline}", f"Against {baseline}"]
        text += "Intervals resample whole groups or recordings, the same way for all, and add the spread between seeds."
    else:
        text += f"Only {len(stretches)} independent groups were tested, too few to say which differences are real."
    others = {name: title for name, title in EVENT_SCORE_TITLES.items() if name != _HEADLINE}
    other_rows = [[result.name, *(_shown(result, "test", name) for name in others)] for result in results]
    return [
        Section("Average precision", text, ReportTable(columns, rows, "average_precision")),
        Section(
            "Other test scores",
            "In percent, but for false alarms. Validation chose the thresholds. Folds are averaged.",
            ReportTable(["Method", *others.values()], other_rows, "scores"),
        ),
    ]


def _average_precisions(result: MethodResult, stretches: Mapping[str, Stretch]) -> tuple[np.ndarray, np.ndarray]:
    """(seeds,) and (seeds, resamples), with each seed's test events pooled over the folds."""
    values, resampled = [], []
    for seed in result.trials[0].runs:
        tables = (read_table(trial.runs[seed].path / "test_events.csv", ["outcome"]) for trial in result.trials)
        matches = [_match(row, stretches) for table in tables for row in table.rows]
        # Average precision takes no threshold, so any will do.
        scores = score_events(list(stretches.values()), matches, dict.fromkeys(result.metrics[0]["classes"], 0.5))
        values.append(over_classes(_HEADLINE, scores.values[_HEADLINE]))
        resampled.append(over_classes(_HEADLINE, scores.resampled[_HEADLINE]))
    return np.array(values), np.array(resampled)


def _match(row: dict[str, str], stretches: Mapping[str, Stretch]) -> Match:
    event = Event(float(row["start"]), float(row["end"]), row["label"], score=float(row["score"] or 0))
    return Match(stretches[row["group"]], event, row["outcome"])  # type: ignore[arg-type]


def _shown(result: MethodResult, part: str, name: str) -> str:
    """Empty where no run had anything to measure it by."""
    scale, values = 1 if name == "false_alarms_per_hour" else 100, []
    for seed in result.trials[0].runs:
        of_folds = (trial.runs[seed].metrics()[part][name] for trial in result.trials)
        if known := [value for value in of_folds if value is not None]:
            values.append(scale * fmean(known))
    return mean_and_deviation(values) if values else ""
