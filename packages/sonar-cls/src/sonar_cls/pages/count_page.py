"""One page with a count's result, and the record of how it was made."""

from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from petl_methods.experiment.reports import ReportTable, render_page

from sonar_cls.pages.count_chart import count_chart
from sonar_cls.results.counts.counts import Counts, interval_cells
from sonar_cls.results.counts.detections import ALL
from sonar_cls.results.counts.record import methods_paragraph, misses_of, record_of
from sonar_cls.wording import duration

MOST_ROWS = 500
Row = dict[str, Any]


def count_page(
    counts: Counts, thresholds: Sequence[Row] = (), title: str = "", warnings: Sequence[str] | None = None
) -> str:
    """The HTML. `thresholds` are rows of `Counts.thresholds`, to show too. By default the `warnings` are its own."""
    periods, d = counts.period_rows, counts.judged.detections
    carried = ["carried over"] * bool(periods["carried_over"].any())
    by_period = [
        [*_names(row), row[counts.per], *_figures(row), *(str(row["carried_over"]) for _ in carried), *_presence(row)]
        for row in counts.as_rows(periods[:MOST_ROWS])
    ]
    figures = ["detections", "confirmed", "rejected", "unsure", f"true {d.sound}s", "95% interval"]
    below = [[*_names(row), *_figures(row)] for row in counts.below_threshold() if row["recorder"] != ALL]
    missed = [
        [*_names(row), f"{row['calls']:,}", f"{row['missed']:,}", "{share:.0%} ({low:.0%} to {high:.0%})".format(**row)]
        for row in counts.missed
    ]
    disagreements = [
        [PureWindowsPath(row["path"]).name, f"{row['start']:.2f} s", row["label"], row["verdicts"], row["counted_as"]]
        for row in counts.disagreements
    ]
    return render_page(
        __package__,
        "count_page.html",
        title=title or f"Counts of {d.record.get('table', 'a survey')}",
        counts=counts,
        sound=d.sound,
        is_carried=bool(carried),
        warnings=counts.warnings if warnings is None else warnings,
        misses=" ".join(misses_of(counts)),
        most_rows=MOST_ROWS,
        sites=counts.table(),
        chart=count_chart(counts),
        periods=len(periods),
        by_period=ReportTable(["Recorder", "class", counts.per, *figures, *carried, "presence", "effort"], by_period),
        below=ReportTable(["Recorder", "class", *figures], below),
        missed=ReportTable(
            ["Recorder", "class", f"{d.sound}s marked", "missed", "share missed (95% interval)"], missed
        ),
        disagreements=ReportTable(["Recording", "start", "class", "verdicts", "counted as"], disagreements),
        thresholds=ReportTable(
            ["Recorder", "class", "threshold", "detections kept", "true", "false alarms an hour", "note"],
            [[*_names(row), *_threshold_cells(row), row["note"]] for row in thresholds],
        ),
        record=record_of(counts),
        methods=methods_paragraph(counts),
    )


def _names(row: Row) -> list[str]:
    return [row["recorder"] or "unnamed", row["label"]]


def _figures(row: Row) -> list[str]:
    return [*(f"{row[name]:,}" for name in ("detections", "confirmed", "rejected", "unsure")), *interval_cells(row)]


def _presence(row: Row) -> list[str]:
    return [row["presence"], "unknown" if row["recorded_hours"] is None else duration(row["recorded_hours"])]


def _threshold_cells(row: Row) -> list[str]:
    forms = {"threshold": ".4g", "detections": ",", "precision": ".0%", "false_alarms_per_hour": ".3g"}
    return ["" if row[name] is None else format(row[name], form) for name, form in forms.items()]
