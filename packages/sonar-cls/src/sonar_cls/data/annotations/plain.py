"""A CSV of `start` and `end`, and usually `file` and `label`. With `decision`, it is a review of detections."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from petl_methods import InputError
from petl_methods.experiment.files import read_table, write_table

from sonar_cls.data.annotations.labels import choose_label_column, is_background, with_unknowns
from sonar_cls.data.annotations.rows import Rows, details_of, path_column, read_events, read_spans, without_total
from sonar_cls.data.annotations.tables import Format, Table
from sonar_cls.data.corpora.columns import tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import time_columns, unread_time_columns

_STATUSES: dict[str, Literal["present", "absent", "unknown"]] = {
    "accepted": "present",
    "rejected": "absent",
    "unsure": "unknown",
}
_SPELLINGS = {"accept": "accepted", "yes": "accepted", "reject": "rejected", "no": "rejected", "maybe": "unsure"}


def is_header(names: Sequence[str]) -> bool:
    times = unread_time_columns(names)
    try:
        return len(names) > 1 and "start" in time_columns(Path(), [dict.fromkeys(times, "1")])
    except InputError:
        return len(times) > 1  # Reading it will say what is unclear.


def read(path: Path, label_column: str | None, usual: str = "label") -> Table:
    table = read_table(path, is_header, expected="the columns start and end")
    listed, listed_lines = without_total(table.rows, table.lines)
    is_review, times = "decision" in table.columns, unread_time_columns(table.columns)
    if usual in table.columns and (label_column is None or is_review):
        label_column = usual
    taken = [*times, "original_label", path_column(table.columns) or ""]
    label = choose_label_column(path, table.columns, listed, label_column, taken)
    rows, lines = [], []
    for row, line in zip(listed, listed_lines, strict=True):
        # A row with no times and no class only says that its recording was listened to.
        says = tidy(row[label]) if label else ""
        marks = any(row[name].strip() for name in times) or (says and not is_background(says))
        if marks and (not is_review or row["decision"].strip()):
            rows.append(row)
            lines.append(line)
    events = read_events(path, rows, lines, read_spans(path, rows, lines), label)
    events = _decided(path, events, rows, lines) if is_review else events
    return Table(with_unknowns(events), label, details_of(path, listed, listed_lines), table.columns, is_review)


def _decided(path: Path, events: Sequence[Event], rows: Rows, lines: Sequence[int]) -> list[Event]:
    decided = []
    for event, row, line in zip(events, rows, lines, strict=True):
        word = row["decision"].strip().lower()
        if (status := _STATUSES.get(_SPELLINGS.get(word, word))) is None:
            raise InputError(
                f"{path}, line {line}: the decision is {word[:40]!r}. Write accepted, rejected or unsure, or nothing."
            )
        original = tidy(row.get("original_label", ""))
        decided.append(replace(event, label=event.label or original, status=status))
        if original not in ("", decided[-1].label):
            decided.append(replace(event, label=original, status="unknown" if status == "unknown" else "absent"))
    return decided


def write(path: Path, events: Sequence[Event]) -> None:
    """With a `decision` column only if some event is not simply present."""
    decisions = {status: word for word, status in _STATUSES.items()}
    columns = ["path", "start", "end", "label", "low_hz", "high_hz", "score", "decision"]
    width = len(columns) - all(event.status == "present" for event in events)
    rows = ([e.path, e.start, e.end, e.label, e.low, e.high, e.score, decisions[e.status]][:width] for e in events)
    write_table(path, columns[:width], rows)


FORMAT = Format("CSV", lambda opening: opening.has_header(is_header), read, write)
