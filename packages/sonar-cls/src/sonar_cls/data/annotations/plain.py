"""A CSV of `start` and `end`, and usually `file` and `label`. With `decision`, it is a review of detections."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from petl_methods import InputError
from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations.labels import choose_label_column, is_background, with_unknowns
from sonar_cls.data.annotations.reviews import Verdict, time_of
from sonar_cls.data.annotations.rows import details_of, read_events, without_total
from sonar_cls.data.annotations.tables import Format, Table
from sonar_cls.data.corpora.columns import Cells, Rows, file_columns, read_rows, recording_of, tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import time_columns, unread_time_columns

_STATUSES: dict[str, Literal["present", "absent", "unknown"]] = {
    "accepted": "present",
    "rejected": "absent",
    "unsure": "unknown",
}
DECISIONS = {status: word for word, status in _STATUSES.items()}
_SPELLINGS = {"accept": "accepted", "yes": "accepted", "reject": "rejected", "no": "rejected", "maybe": "unsure"}


def is_header(names: Sequence[str]) -> bool:
    times = unread_time_columns(names)
    try:
        return len(names) > 1 and "start" in time_columns(Path(), [dict.fromkeys(times, "1")])
    except InputError:
        return len(times) > 1  # Reading it will say what is unclear.


def read(path: Path, label_column: str | None, usual: str = "label") -> Table:
    return _table(path, read_rows(path, is_header, "the columns start and end"), label_column, usual)


def read_held(name: Path, rows: Iterable[Any], label_column: str | None) -> Table:
    """Rows in memory, as mappings or dataclasses: a survey's, say, or a search's hits. Messages call them `name`."""
    try:
        held = [row if isinstance(row, Mapping) else asdict(row) for row in rows]
    except TypeError as error:
        raise InputError("Give one table's path, or rows that each have a path, a start and an end.") from error
    cells = [{column: "" if cell is None else str(cell) for column, cell in row.items()} for row in held]
    columns = tuple(cells[0] if cells else ())
    return _table(name, Cells(columns, cells, [*range(1, len(cells) + 1)]), label_column, "label")


def _table(path: Path, table: Cells, label_column: str | None, usual: str) -> Table:
    listed, listed_lines = without_total(_by_site(table.rows), table.lines)
    is_review, times = "decision" in table.columns, unread_time_columns(table.columns)
    if usual in table.columns and (label_column is None or is_review):
        label_column = usual
    taken = [*times, "original_label", "reviewer", *file_columns(table.columns)]
    label = choose_label_column(path, table.columns, listed, label_column, taken)
    rows, lines = [], []
    for row, line in zip(listed, listed_lines, strict=True):
        # A row with no times and no class only says that its recording was listened to.
        says = tidy(row[label]) if label else ""
        marks = any(row[name].strip() for name in times) or (says and not is_background(says))
        if marks and (not is_review or row["decision"].strip()):
            rows.append(row)
            lines.append(line)
    events = read_events(path, rows, lines, label)
    events = _decided(path, events, rows, lines) if is_review else events
    return Table(with_unknowns(events), label, details_of(path, listed, listed_lines), table.columns, is_review)


def _by_site(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Where sites use the same file names, a row's site stands for its folder."""
    places = {(recording_of(row), site.casefold()) for row in rows if (site := tidy(row.get("site", "")))}
    if len(places) == len({name for name, _ in places}):
        return rows
    return [{"folder": row["site"], **row} for row in rows]


def _decided(path: Path, events: Sequence[Event], rows: Rows, lines: Sequence[int]) -> list[Event]:
    decided = []
    for event, row, line in zip(events, rows, lines, strict=True):
        word = row["decision"].strip().lower()
        if (status := _STATUSES.get(_SPELLINGS.get(word, word))) is None:
            raise InputError(
                f"{path}, line {line}: the decision is {word[:40]!r}. Write accepted, rejected or unsure, or nothing."
            )
        original = tidy(row.get("original_label", ""))
        own = replace(event, label=event.label or original, status=status)
        if row.keys() & {"reviewer", "time", "original_label"}:
            reviewer, time = tidy(row.get("reviewer", "")), time_of(row.get("time", ""))
            own = replace(Verdict.of(own), reviewer=reviewer, time=time, original=original, said=status)
        decided.append(own)
        if isinstance(own, Verdict) and original not in ("", own.label):
            status = "unknown" if status == "unknown" else "absent"
            decided.append(replace(own, label=original, status=status, said=status))
    return decided


def write(path: Path, events: Sequence[Event]) -> None:
    """With a `decision` column only if some event is not simply present."""
    columns = ["path", "start", "end", "label", "low_hz", "high_hz", "score", "decision"]
    width = len(columns) - all(event.status == "present" for event in events)
    rows = ([e.path, e.start, e.end, e.label, e.low, e.high, e.score, DECISIONS[e.status]][:width] for e in events)
    write_table(path, columns[:width], rows)


FORMAT = Format("CSV", lambda opening: opening.has_header(is_header), read, write)
