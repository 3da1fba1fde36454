"""A run's report: its scores, how it was chosen and how it learnt, and its worst mistakes to listen to."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods.experiment.files import read_table, write_text
from petl_methods.experiment.reports import render_page

from sonar_cls.data.corpora.manifest import Manifest, portable
from sonar_cls.models.runs import REPORT
from sonar_cls.pages.bins import Bin
from sonar_cls.pages.mistakes import mistaken_events, mistaken_segments
from sonar_cls.pages.openings import classifier_opening, detector_opening
from sonar_cls.pages.plots import Plot, ticks_to
from sonar_cls.results.class_scores import SCORE_TITLES
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES, RATE
from sonar_cls.results.tables import Metrics, figure_of, score_tables, scored_part, site_tables
from sonar_cls.settings import TrainSettings

_MOST_IN_MATRIX, _MOST_CONFUSIONS, _MOST_CURVES = 30, 20, 12
_MEANINGS = {
    "accuracy": "The share of the segments that it got right.",
    "balanced_accuracy": "The same, with every class counting equally, however rare.",
    "macro_f1": "High only if each class is both found and seldom named wrongly.",
    "calibration_error": "How far its scores are from how often it is right. Lower is better.",
    "recall": "The share of the marked calls that it found.",
    "precision": "The share of its detections that were marked calls.",
    RATE: "Detections where no call was marked.",
    "average_precision": "Its precision over all thresholds. Use it to compare detectors.",
}
_CLASSIFIER_TERMS = (
    "A class's precision is how often the model was right when it named that class. "
    "Its recall is the share of that class that the model got right."
)
_DETECTOR_TERMS = (
    "An event is a marked call. It counts as found when a detection covers about the same stretch of time. "
    "F1 joins precision and recall, and is high only if both are. "
    "The count error is how many more (+) or fewer (-) detections there are than calls."
)


def write_report(
    folder: Path, manifest: Manifest, settings: TrainSettings, metrics: Metrics, bins: Sequence[Sequence[Bin]] = ()
) -> None:
    """From the run's other files, which must be in `folder` already. Audio that cannot be read is named on the page."""
    html = render_page(
        __package__,
        "report.html",
        metrics=metrics,
        part=scored_part(metrics),
        tables=score_tables(metrics),
        site_tables=site_tables(metrics),
        learning=_learning_curves(folder, settings, metrics),
        bins=bins,
        **_SECTIONS[settings.task](folder, manifest, settings, metrics),
    )
    write_text(folder / REPORT, html)


def _classifier_sections(folder: Path, manifest: Manifest, settings: TrainSettings, metrics: Metrics) -> dict[str, Any]:
    return {
        "title": f"Classifier {portable(folder.absolute().name)}",
        "opening": classifier_opening(metrics),
        "headlines": [_headline(metrics, name, title) for name, title in SCORE_TITLES.items()],
        "terms": _CLASSIFIER_TERMS,
        "mistakes": mistaken_segments(folder, manifest, settings),
        "precision_recall": [],
        "confusion": _confusion(metrics),
        "trial_unit": "segment",
    }


def _detector_sections(folder: Path, manifest: Manifest, settings: TrainSettings, metrics: Metrics) -> dict[str, Any]:
    names = ("recall", "precision", RATE, "average_precision")
    return {
        "title": f"Detector {portable(folder.absolute().name)}",
        "opening": detector_opening(metrics),
        "terms": _DETECTOR_TERMS,
        "headlines": [_headline(metrics, name, EVENT_SCORE_TITLES[name]) for name in names],
        "mistakes": mistaken_events(folder, manifest, settings, scored_part(metrics)),
        "precision_recall": _precision_recall(
            {part: metrics[part] for part in ("validation", "test") if metrics[part]}
        ),
        "confusion": None,
        "trial_unit": "second",
    }


_SECTIONS = {"classify": _classifier_sections, "detect": _detector_sections}


def _headline(metrics: Metrics, name: str, title: str) -> tuple[str, str, str, str]:
    value, _, spread = figure_of(metrics[scored_part(metrics)], name).partition(" ")
    return title, value + "%" * (name != RATE and bool(spread)), spread.strip("()"), _MEANINGS[name]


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
    if (score := str(settings.select)) != "loss":
        plots.append(plot(score.replace("_", " "), "%", {"validation": f"validation_{score}"}, 100))
    return plots
