"""DCASE's few-shot bioacoustics tables: a column for each class, which holds POS, NEG or UNK."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.rows import details_of, read_events
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.columns import column_name, read_rows
from sonar_cls.data.corpora.event import Event

_COLUMNS = ("audiofilename", "starttime", "endtime")
_MARKS = {"present": "POS", "absent": "NEG", "unknown": "UNK"}


def recognises(opening: Opening) -> bool:
    """Without a mark under such a header, the table is a plain one."""
    is_marked = any({"pos", "neg", "unk"} & {*cells} for cells in opening.headers)
    return opening.has_header({*_COLUMNS}.issubset) and (is_marked or len(opening.lines) == 1)


def read(path: Path, label_column: str | None) -> Table:
    table = read_rows(path, {*_COLUMNS}.issubset, "the columns Audiofilename, Starttime and Endtime")
    header = next(line for line in Opening.of(path).lines if _COLUMNS[0] in line.lower())
    spelt = {column_name(cell): cell.strip(' "') for cell in re.findall(r'"[^"]*"|[^,;\t]+', header)}
    marks = [{name: row[name].strip().upper() for name in table.columns if name not in _COLUMNS} for row in table.rows]
    classes = {name for row in marks for name, mark in row.items() if mark in _MARKS.values()}
    rows = [{name: row[name] for name in _COLUMNS} for row in table.rows]
    stretches, events = read_events(path, rows, table.lines, None), []
    for event, row, line in zip(stretches, marks, table.lines, strict=True):
        for name, mark in row.items():
            if mark in ("POS", "UNK"):
                status = "present" if mark == "POS" else "unknown"
                events.append(replace(event, label=spelt.get(name, name), status=status))  # type: ignore[arg-type]
            elif name in classes and mark not in ("NEG", ""):
                raise InputError(f"{path}, line {line}: the column {name} holds {mark[:40]!r}. Write POS, NEG or UNK.")
    return Table(events, None, details_of(path, rows, table.lines), _COLUMNS)


def write(path: Path, events: Sequence[Event]) -> None:
    classes = sorted({event.label for event in events} - {""}) or [ONLY_CLASS]
    rows = (
        [e.path, e.start, e.end, *(_MARKS[e.status] if e.label in (name, "") else "NEG" for name in classes)]
        for e in events
    )
    write_table(path, ["Audiofilename", "Starttime", "Endtime", *classes], rows)


FORMAT = Format("DCASE", recognises, read, write)
