"""A run's report: its scores, how it was chosen and how it learnt, and its worst mistakes to listen to."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods.experiment.files import read_table, write_text
from petl_methods.experiment.reports import render_page

from sonar_cls.data.corpora.manifest import Manifest, portable
from sonar_cls.models.runs import REPORT
from sonar_cls.pages.mistakes import mistaken_events, mistaken_segments
from sonar_cls.pages.plots import Plot, ticks_to
from sonar_cls.results.class_scores import SCORE_TITLES
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES
from sonar_cls.settings import TrainSettings, selected_score
from sonar_cls.wording import counted

_MOST_IN_MATRIX, _MOST_CONFUSIONS, _MOST_CURVES = 30, 20, 12
_HEADLINES = {
    "classify": ("accuracy", "balanced_accuracy", "macro_f1", "calibration_error"),
    "detect": ("average_precision", "precision", "recall", "false_alarms_per_hour"),
}

Metrics = Mapping[str, Any]
Table = tuple[list[str], list[list[str]]]


def write_report(folder: Path, manifest: Manifest, settings: TrainSettings, metrics: Metrics) -> None:
    """From the run's other files, which must be in `folder` already. Audio that cannot be read is named on the page."""
    parts = {part: metrics[part] for part in ("validation", "test") if metrics[part]}
    part, last = list(parts.items())[-1]
    own: dict[str, object]
    if settings.task == "detect":
        titles, mistakes = EVENT_SCORE_TITLES, mistaken_events(folder, manifest, settings, part)
        levels = {
            f"{name}: {counted(e['events'], 'event')}" + f", {e['hours']:.3g} h" * (e["hours"] > 0): e
            for name, e in parts.items()
        }
        own = {"by_class": _event_classes(last), "precision_recall": _precision_recall(parts), "confusion": None}
    else:
        titles, mistakes = SCORE_TITLES, mistaken_segments(folder, manifest, settings)
        levels = {f"{name}: {counted(each['items'], 'segment')}": each for name, each in parts.items()}
        levels[f"test, by recording: {last['per_recording']['items']:,}"] = last["per_recording"]
        own = {"by_class": _clip_classes(metrics), "precision_recall": [], "confusion": _confusion(metrics)}
    html = render_page(
        __package__,
        "report.html",
        title=f"{'Detector' if settings.task == 'detect' else 'Classifier'} {portable(folder.absolute().name)}",
        metrics=metrics,
        part=part,
        headlines=[(titles[name], *_value_and_interval(last, name)) for name in _HEADLINES[settings.task]],
        scores=(
            ["score", *levels],
            [[title, *(_figure(level, name) for level in levels.values())] for name, title in titles.items()],
        ),
        mistakes=mistakes,
        learning=_learning_curves(folder, settings, metrics),
        **own,
    )
    write_text(folder / REPORT, html)


def _value_and_interval(level: Metrics, name: str) -> tuple[str, str]:
    value, interval = level[name], level["intervals"][name]
    scale, digits, unit = (1, 1, "") if name == "false_alarms_per_hour" else (100, 0, "%")
    spread = f"{scale * interval[0]:.{digits}f}\xa0to\xa0{scale * interval[1]:.{digits}f}" if interval else ""
    return "none" if value is None else f"{scale * value:.1f}{unit}", spread


def _figure(level: Metrics, name: str) -> str:
    value, spread = _value_and_interval(level, name)
    return f"{value} ({spread})" if spread else value


def _event_classes(level: Metrics) -> Table:
    return ["class", "threshold", "events", "found", "false alarms", "average precision"], [
        [
            name,
            f"{each['threshold']:.3f}",
            *(f"{each[count]:,}" for count in ("events", "hits", "false_alarms")),
            _figure(each, "average_precision"),
        ]
        for name, each in level["classes"].items()
    ]


def _clip_classes(metrics: Metrics) -> Table:
    test, counts = metrics["test"], np.array(metrics["test"]["confusion"])

    def recall(level: Metrics, name: str) -> str:
        own = {"recall": level["recall"].get(name), "intervals": {"recall": level["intervals"]["recall"].get(name)}}
        return _figure(own, "recall")

    return ["class", "segments", "precision", "recall", "recall by recording"], [
        [
            name,
            f"{counts[index].sum():,}",
            f"{counts[index, index] / claimed:.1%}" if (claimed := counts[:, index].sum()) else "none",
            recall(test, name),
            recall(test["per_recording"], name),
        ]
        for index, name in enumerate(metrics["classes"])
    ]


def _confusion(metrics: Metrics) -> dict[str, Any]:
    """The matrix; or, of more classes than one can be read for, its largest cells off the diagonal."""
    classes, counts = metrics["classes"], np.array(metrics["test"]["confusion"])
    if len(classes) <= _MOST_IN_MATRIX:
        return {"matrix": list(zip(classes, counts.tolist(), strict=True)), "commonest": []}
    np.fill_diagonal(counts, 0)
    largest = np.unravel_index(np.argsort(-counts, axis=None, kind="stable")[:_MOST_CONFUSIONS], counts.shape)
    cells = [(classes[true], classes[said], int(counts[true, said])) for true, said in zip(*largest, strict=True)]
    return {"matrix": [], "commonest": [cell for cell in cells if cell[2]]}


def _precision_recall(parts: Mapping[str, Metrics]) -> list[Plot]:
    """Of the classes with most events."""
    last, percents, plots = list(parts.values())[-1]["classes"], ticks_to(100), []
    for name in sorted(last, key=lambda name: -last[name]["events"])[:_MOST_CURVES]:
        own = {part: level["classes"][name] for part, level in parts.items() if level["classes"][name]["curve"]}
        lines = {
            part: [(0.0, 100 * each["curve"][0][2]), *((100 * x, 100 * y) for _, x, y in each["curve"])]
            for part, each in own.items()
        }
        marks = {part: (100 * e["recall"], 100 * e["precision"]) for part, e in own.items() if e["precision"]}
        plots += [Plot(name, "recall, %", "precision, %", {**lines}, marks, percents, percents)] * bool(own)
    return plots


def _learning_curves(folder: Path, settings: TrainSettings, metrics: Metrics) -> list[Plot]:
    if "best_epoch" not in metrics:
        return []
    rows = [
        {name: float(cell or "nan") for name, cell in row.items()}
        for row in read_table(folder / "curves.csv", ["epoch"]).rows
    ]

    def plot(title: str, y_title: str, columns: Mapping[str, str], scale: float) -> Plot:
        lines = {
            name: [(row["epoch"], scale * row[column]) for row in rows if math.isfinite(row.get(column, math.nan))]
            for name, column in columns.items()
        }
        kept = min(lines["validation"], key=lambda point: abs(point[0] - metrics["best_epoch"]), default=None)
        most = 100 if scale > 1 else max((y for line in lines.values() for _, y in line), default=1)
        epochs = ticks_to(max(rows[-1]["epoch"], 3))
        return Plot(title, "epoch", y_title, {**lines}, {"validation": kept} if kept else {}, epochs, ticks_to(most))

    plots = [plot("loss", "loss", {"training": "train_loss", "validation": "validation_loss"}, 1)]
    if (score := selected_score(settings)) != "loss":
        plots.append(plot(score.replace("_", " "), "%", {"validation": f"validation_{score}"}, 100))
    return plots
