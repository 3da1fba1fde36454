"""A run's scores as tables to read, the same in the terminal and in its report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from petl_methods.experiment.reports import ReportTable

from sonar_cls.results.class_scores import SCORE_TITLES
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES, RATE
from sonar_cls.results.site_scores import BREAKDOWNS
from sonar_cls.wording import counted, some

Metrics = Mapping[str, Any]

_PARTS = {"validation": "validation", "test": "test", "test_on_first_labels": "test before review"}
_SITE_COUNTS = {"events": "events", "hits": "found", "false_alarms": "false alarms"}
_SITE_FIGURES = ("hours", *_SITE_COUNTS, "precision", "recall", "f1", "average_precision", RATE, "count_error")


@dataclass(frozen=True)
class ScoreTables:
    """`remarks` say how to read the figures, and `main_score` is the key of the one to quote."""

    main_score: str
    overall: ReportTable
    by_class: ReportTable
    remarks: list[str] = field(default_factory=list)


def score_tables(metrics: Metrics) -> ScoreTables:
    return _TABLES[metrics.get("task", "classify")](metrics)


def scored_part(metrics: Metrics) -> str:
    """A detector with too few days has no test part."""
    return "test" if metrics["test"] else "validation"


def figure(value: float | None, interval: list[float] | None, is_share: bool = True) -> str:
    """As in "87.5 (47 to 100)"."""
    if value is None:
        return "-"
    scale, digits = (100, 0) if is_share else (1, 1)
    if interval is None:
        return f"{scale * value:.1f}"
    low, high = (scale * end for end in interval)
    # Rounded to less than its width, an interval would seem to have none, or to miss its own score.
    digits = max(digits, 1 - math.floor(math.log10(high - low))) if 0 < high - low < 10 ** (1 - digits) / 2 else digits
    return f"{scale * value:.{max(digits, 1)}f} ({low:.{digits}f} to {high:.{digits}f})"


def figure_of(level: Metrics, name: str) -> str:
    return figure(level[name], level["intervals"][name], name != RATE)


def site_table(
    metrics: Metrics, part: str, breakdown: str, levels: Sequence[Metrics], names: Sequence[str] = _SITE_FIGURES
) -> ReportTable:
    """A row for each of `levels`, which are some of a part's `sites` or `days`."""
    titles = _event_titles(metrics) | _SITE_COUNTS | {"hours": "hours", "count_error": "count error"}
    fields = [name for name in BREAKDOWNS[breakdown] if any(each[name] for each in metrics[part][breakdown])]
    rows = [
        [" ".join(some([each[name] or f"(unknown {name})"]) for name in fields), *(_cell(each, name) for name in names)]
        for each in levels
    ]
    return ReportTable([f"{fields[-1].title()}, in {_PARTS[part]}", *(titles[name] for name in names)], rows)


def site_tables(metrics: Metrics) -> list[ReportTable]:
    """Every site and day of every part, the test's first."""
    return [
        site_table(metrics, part, breakdown, levels)
        for part in ("test", "test_on_first_labels", "validation")
        for breakdown in BREAKDOWNS
        if (levels := (metrics.get(part) or {}).get(breakdown))
    ]


def _cell(level: Metrics, name: str) -> str:
    if (value := level[name]) is None:
        return "-"
    forms = dict.fromkeys(_SITE_COUNTS, ",") | {"hours": ",.4g", RATE: ",.1f", "count_error": "+.1%"}
    return format(value, forms.get(name, ".1%"))


def _corner(metrics: Metrics, subject: str) -> str:
    return f"{f'Synthetic {subject.lower()}' if metrics['synthetic'] else subject}, % (95% interval)"


def _clip_tables(metrics: Metrics) -> ScoreTables:
    test, pooled = metrics["test"], metrics["test"]["per_recording"]
    recordings = counted(pooled["recordings"], "recording")
    if pooled["items"] != pooled["recordings"]:
        recordings = f"{counted(pooled['items'], 'label')} in {recordings}"
    levels = {counted(test["items"], "segment"): test, recordings: pooled}
    if first := metrics.get("test_on_first_labels"):
        levels["segments, before review"] = first

    def of_class(level: Metrics, name: str, label: str) -> str:
        return figure(level[name].get(label), level["intervals"][name].get(label))

    overall = [[title, *(figure_of(each, name) for each in levels.values())] for name, title in SCORE_TITLES.items()]
    shown = ((test, "precision"), (test, "recall"), (pooled, "recall"))
    by_class = [
        [some([label]), f"{sum(counts):,}", *(of_class(level, name, label) for level, name in shown)]
        for label, counts in zip(metrics["classes"], test["confusion"], strict=True)
    ]
    return ScoreTables(
        "accuracy",
        ReportTable([_corner(metrics, "Test data"), *levels], overall),
        ReportTable(["Class, in test", "segments", "precision", "recall", "recall by recording"], by_class),
    )


def _event_titles(metrics: Metrics) -> dict[str, str]:
    bounded = () if metrics.get("cut_at") is None else ("average", "recall_at")
    return {name: title + ", at least" * name.startswith(bounded) for name, title in EVENT_SCORE_TITLES.items()}


def _event_tables(metrics: Metrics) -> ScoreTables:
    levels = {
        f"{title}: {counted(each['events'], 'event')}" + f", {each['hours']:,.4g} h" * (each["hours"] > 0): each
        for part, title in _PARTS.items()
        if (each := metrics.get(part))
    }
    part, cut_at, titles, remarks = scored_part(metrics), metrics.get("cut_at"), _event_titles(metrics), []
    if cut_at is not None:
        remarks.append(
            f"The table has no detection below a score of {cut_at:.3f}. Fainter ones could only raise the scores "
            'that are marked "at least".'
        )
    overall = [[title, *(figure_of(each, name) for each in levels.values())] for name, title in titles.items()]
    if all("count_error" in each for each in levels.values()):
        overall.append(["count error", *(_cell(each, "count_error").removesuffix("%") for each in levels.values())])
    if all("windows" in each for each in levels.values()):
        precisions = (figure(each["windows"]["average_precision"], None) for each in levels.values())
        overall.append(["average precision per window", *precisions])
    scored, counts = metrics[part], ("events", "hits", "false_alarms")
    by_class = [
        [
            some([label]),
            f"{each['threshold']:.3f}",
            *(f"{each[count]:,}" for count in counts),
            *(figure_of(each, name) for name in ("recall", "average_precision")),
        ]
        for label, each in scored["classes"].items()
    ]
    if len(by_class) > 1:
        remarks.append("Scores over all classes are the means of each one's, but false alarms add up.")
    if scored["hours"] and (outside := scored.get("false_alarms_outside_hours")):
        remarks.append(
            f"Of the {counted(scored['false_alarms'], 'false alarm')}, the rate an hour counts the "
            f"{scored['false_alarms'] - outside:,} in those {scored['hours']:,.4g} h. The rest are in recordings where "
            "only finds were judged, which add no hours."
        )
    columns = [
        f"Class, in {part}",
        "threshold",
        "events",
        "found",
        "false alarms",
        "recall",
        titles["average_precision"],
    ]
    return ScoreTables(
        "average_precision",
        ReportTable([_corner(metrics, "Events"), *levels], overall),
        ReportTable(columns, by_class),
        remarks,
    )


_TABLES: dict[str, Callable[[Metrics], ScoreTables]] = {"classify": _clip_tables, "detect": _event_tables}
