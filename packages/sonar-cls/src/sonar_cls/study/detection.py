"""The part of a study's report that compares detectors, by the average precision of their events."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from petl_methods.experiment.files import read_table
from petl_methods.experiment.reports import ReportTable, Section, mean_and_deviation

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.estimates import Estimate, difference_over_seeds, interval_over_seeds
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES, FEWEST_GROUPS, RATE, score_events
from sonar_cls.results.matching import Match, Stretch
from sonar_cls.study.results import MethodResult
from sonar_cls.wording import counted

_HEADLINE = "average_precision"


def detection_sections(
    results: list[MethodResult], baseline: str, tested: Mapping[str, Entry], out: Path
) -> tuple[list[Section], dict[str, str]]:
    """`tested` has an entry of each group that any fold tests, so that all methods get the same resamples."""
    stretches = {group: Stretch(entry, group, 0, 0, ()) for group, entry in tested.items()}
    scores = {result.name: _average_precisions(result, stretches) for result in results}
    rows = []
    for result in results:
        seeds = scores[result.name]
        (low, high), gain = interval_over_seeds(seeds), difference_over_seeds(seeds, scores[baseline])
        minus = f"{100 * gain.value:+z.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
        row = [result.name, _shown(result, "validation", _HEADLINE), mean_and_deviation([100 * e.value for e in seeds])]
        row += [
            f"{100 * low:.1f} to {100 * high:.1f}",
            *(["", ""] if result.name == baseline else [minus, gain.verdict]),
        ]
        rows.append(row)
    columns = ["Method", "Validation", "Test", "95% interval", f"Minus {baseline}", f"Against {baseline}"]
    text = (
        "Of events, in percent, averaged over classes, as the mean and standard deviation over seeds. Intervals "
        f"resample the {counted(len(stretches), 'test group')} the same way for all, and add the spread between seeds."
    )
    if len(stretches) < FEWEST_GROUPS:
        text += " With so few, they hold for more audio of the same kind: other days or sites could differ."
    others = {name: title for name, title in EVENT_SCORE_TITLES.items() if name != _HEADLINE}
    other_rows = [[result.name, *(_shown(result, "test", name) for name in others)] for result in results]
    return [
        Section("Average precision", text, ReportTable(columns, rows, "average_precision")),
        Section(
            "Other test scores",
            "In percent, but for false alarms. Validation chose the thresholds. Folds are averaged.",
            ReportTable(["Method", *others.values()], other_rows, "scores"),
        ),
    ], {}


def _average_precisions(result: MethodResult, stretches: Mapping[str, Stretch]) -> list[Estimate]:
    """One per seed, with its test events pooled over the folds."""
    seeds = []
    for seed in result.trials[0].runs:
        tables = (read_table(trial.runs[seed].path / "test_events.csv", ["outcome"]) for trial in result.trials)
        matches = [_match(row, stretches) for table in tables for row in table.rows]
        # Average precision takes no threshold, so any will do.
        scores = score_events(list(stretches.values()), matches, dict.fromkeys(result.metrics[0]["classes"], 0.5))
        seeds.append(scores[None][_HEADLINE])
    return seeds


def _match(row: dict[str, str], stretches: Mapping[str, Stretch]) -> Match:
    event = Event(float(row["start"]), float(row["end"]), row["label"], score=float(row["score"] or 0))
    return Match(stretches[row["group"]], event, row["outcome"])  # type: ignore[arg-type]


def _shown(result: MethodResult, part: str, name: str) -> str:
    """Empty where no run had anything to measure it by."""
    scale, values = 1 if name == RATE else 100, []
    for seed in result.trials[0].runs:
        of_folds = (trial.runs[seed].metrics()[part][name] for trial in result.trials)
        if known := [value for value in of_folds if value is not None]:
            values.append(scale * fmean(known))
    return mean_and_deviation(values) if values else ""
