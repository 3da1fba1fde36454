"""A run's results as the few lines that end a command."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from petl_methods.experiment.reports import ReportTable

from sonar_cls.results.class_scores import SCORE_TITLES
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES
from sonar_cls.settings import TrainSettings
from sonar_cls.wording import counted, some

_CLASSES_SHOWN = 12
_SETTING = re.compile(f"`({'|'.join(each.name for each in fields(TrainSettings))})`")


def results_text(metrics: Mapping[str, Any]) -> str:
    is_detection = metrics.get("task") == "detect"
    lines = ["", *(_event_tables(metrics) if is_detection else [_clip_table(metrics)]), ""]
    if "auto" in metrics:
        lines.append(f"Chose {metrics['auto']['chosen']}. {metrics['auto']['reason']}")
    if "method" in metrics:
        score = "average_precision" if is_detection else "accuracy"
        result = f"{metrics['validation'][score] or 0:.1%} {score.replace('_', ' ')}"
        epoch = f"Epoch {metrics.get('best_epoch')} of {metrics.get('epochs')} was best on validation, with {result}."
        outcome = epoch if "best_epoch" in metrics else f"Validation has {result}."
        lines.append(f"{metrics['method']}, {metrics['trainable_parameters']:,} trained parameters. {outcome}")
    warnings = (f"warning: {each}" for kind in ("leaks", "caveats") for each in metrics.get(kind, ()))
    remarks = (_SETTING.sub(r"--\1", each) for each in (*metrics["notes"], *warnings))
    return "\n".join([*lines, metrics["split"]["description"], *remarks])


def _heading(metrics: Mapping[str, Any], part: str) -> str:
    return f"Synthetic {part} data" if metrics["synthetic"] else part.capitalize()


def _clip_table(metrics: Mapping[str, Any]) -> str:
    levels = (metrics["test"], metrics["test"]["per_recording"])
    rows = [
        [title, *(_figure(level[name], level["intervals"][name]) for level in levels)]
        for name, title in SCORE_TITLES.items()
    ]
    if len(metrics["test"]["recall"]) <= _CLASSES_SHOWN:
        rows += [
            [
                f"recall of {some([name])}",
                *(_figure(level["recall"][name], level["intervals"]["recall"][name]) for level in levels),
            ]
            for name in metrics["test"]["recall"]
        ]
    items, recordings = levels[1]["items"], levels[1].get("recordings", levels[1]["items"])
    pooled = counted(recordings, "recording")
    pooled = pooled if items == recordings else f"{counted(items, 'label')} in {pooled}"
    columns = [f"{_heading(metrics, 'test')}, % (95% interval)", counted(levels[0]["items"], "segment"), pooled]
    return ReportTable(columns, rows).as_text()


def _event_tables(metrics: Mapping[str, Any]) -> list[str]:
    parts = {part: metrics[part] for part in ("validation", "test") if metrics.get(part)}
    rows = [
        [
            title,
            *(_figure(each[name], each["intervals"][name], name != "false_alarms_per_hour") for each in parts.values()),
        ]
        for name, title in EVENT_SCORE_TITLES.items()
    ]
    if all("windows" in each for each in parts.values()):
        precisions = (_figure(each["windows"]["average_precision"], None) for each in parts.values())
        rows.append(["average precision per window", *precisions])
    sizes = (
        f"{_heading(metrics, part)}: {counted(each['events'], 'event')}"
        + f", {each['hours']:.3g} h" * (each["hours"] > 0)
        for part, each in parts.items()
    )
    part, last = list(parts.items())[-1]
    by_class = [
        [
            some([name]),
            f"{each['threshold']:.3f}",
            *(f"{each[count]:,}" for count in ("events", "hits", "false_alarms")),
            _figure(each["average_precision"], each["intervals"]["average_precision"]),
        ]
        for name, each in last["classes"].items()
    ]
    columns = [f"Class, in {part}", "threshold", "events", "found", "false alarms", "average precision"]
    more = [f"and {len(by_class) - 2 * _CLASSES_SHOWN:,} more in metrics.json"] * (len(by_class) > 2 * _CLASSES_SHOWN)
    return [
        ReportTable(["Events, % (95% interval)", *sizes], rows).as_text(),
        "",
        ReportTable(columns, by_class[: 2 * _CLASSES_SHOWN]).as_text(),
        *more,
    ]


def _figure(value: float | None, interval: list[float] | None, is_share: bool = True) -> str:
    scale, digits = (100, 0) if is_share else (1, 1)
    # Resamples of a few faultless groups all agree, which is no sign of certainty.
    ends = [f"{scale * end:.{digits}f}" for end in interval or ()]
    spread = f" ({ends[0]} to {ends[1]})" if len(set(ends)) > 1 else ""
    return "    -" if value is None else f"{scale * value:5.1f}{spread}"
