"""A run's results as the few lines that end a command."""

from collections.abc import Mapping
from typing import Any

from petl_methods.experiment.reports import ReportTable

from sonar_cls.metrics.scores import SCORE_TITLES

_CLASSES_SHOWN = 12


def results_text(metrics: Mapping[str, Any]) -> str:
    levels = (metrics["test"], metrics["test"]["per_recording"])
    rows = [
        [title, *(_cell(level[name], level["intervals"][name]) for level in levels)]
        for name, title in SCORE_TITLES.items()
    ]
    if len(metrics["test"]["recall"]) <= _CLASSES_SHOWN:
        rows += [
            [
                f"recall of {name}",
                *(_cell(level["recall"][name], level["intervals"]["recall"][name]) for level in levels),
            ]
            for name in metrics["test"]["recall"]
        ]
    heading = "Synthetic test data" if metrics["synthetic"] else "Test"
    columns = [f"{heading}, % (95% interval)", f"{levels[0]['items']:,} segments", f"{levels[1]['items']:,} recordings"]
    lines = ["", ReportTable(columns, rows).as_text(), ""]
    if "best_epoch" in metrics:
        lines.append(
            f"{metrics['method']}, {metrics['trainable_parameters']:,} trained parameters. "
            f"Epoch {metrics['best_epoch']} of {metrics['epochs']} was best on validation, "
            f"with {metrics['validation']['accuracy']:.1%} accuracy."
        )
    notes = (note for kind in ("notes", "leaks", "caveats") for note in metrics.get(kind, ()))
    return "\n".join([*lines, metrics["split"]["description"], *notes])


def _cell(value: float, interval: list[float] | None) -> str:
    return f"{100 * value:5.1f}" + (f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else "")
