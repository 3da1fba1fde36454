"""Sonic Visualiser's layers as CSV, usually with no header. They give a duration, not an end."""

import csv
import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table, write_table

from sonar_cls.data.annotations.labels import as_marks, with_unknowns
from sonar_cls.data.annotations.rows import read_events
from sonar_cls.data.annotations.tables import NUMBER, Format, Opening, Table, is_title, lines_of
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import to_microseconds

# Instants, regions, and regions with their value.
_LAYERS = {2: ("start", "label"), 3: ("start", "duration", "label"), 4: ("start", "value", "duration", "label")}
_BOXES = ("start", "end", "low", "high", "label")
_ROW = re.compile(rf' *"?{NUMBER}"? *[,;][^\t]*$')
_NAME_THEM = "Add a header such as start,duration,label or start,end,low_hz,high_hz,label."


def is_header(names: Sequence[str]) -> bool:
    return {"time", "label"} <= {*names} <= {"time", "value", "duration", "level", "label"}


def recognises(opening: Opening) -> bool:
    """Between tabs only boxes are, since its other layers would look like Audacity's labels."""
    first, second, *_ = [*dropwhile(lambda line: is_title(line, ",;\t"), opening.lines), "", ""]
    if opening.has_header(is_header) or _is_box(first.split("\t")):
        return True
    # A slip in the first time is for reading to name.
    is_row = _ROW.match(first) or (_ROW.match(second) and _ROW.match(re.sub("^[^,;\t]*[,;]", "", first)))
    return bool(is_row) and not any("start" in each for each in opening.headers)


def _is_box(cells: Sequence[str]) -> bool:
    """Two times and then two frequencies, each pair in order. A level or a confidence is at most 1."""
    if len(cells) < 4 or not all(re.fullmatch(NUMBER, cell.strip()) for cell in cells[:4]):
        return False
    start, end, low, high = (float(cell.replace(",", ".")) for cell in cells[:4])
    return start <= end and max(low, 1) < high


def read(path: Path, label_column: str | None) -> Table:
    if Opening.of(path).has_header(is_header):
        table = read_table(path, is_header)
        rows, lines = [{"start": row.pop("time"), **row} for row in table.rows], table.lines
    else:
        rows, lines = _without_header(path)
    return Table(with_unknowns(read_events(path, rows, lines, "label")), is_as_played=True)


def _without_header(path: Path) -> tuple[list[dict[str, str]], list[int]]:
    lines, texts = zip(*dropwhile(lambda each: is_title(each[1], ",;\t"), lines_of(path)), strict=True)
    separator = found[1] if (found := re.match(rf' *"?{NUMBER}"? *([;\t])', texts[0])) else ","
    try:
        records = [next(csv.reader([text.rstrip(f"{separator} ")], delimiter=separator)) for text in texts]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a CSV: {error}.") from error
    width = max(map(len, records))
    has_numbers = [all(re.fullmatch(NUMBER, "".join(each[i : i + 1]).strip()) for each in records) for i in (1, 2)]
    columns: Sequence[str]
    if any(boxes := [*map(_is_box, records)]):
        if not all(boxes) or width > len(_BOXES):
            line = lines[boxes.index(False) if False in boxes else 0]
            raise InputError(f"{path} has no header, and line {line} could be a box or a region. {_NAME_THEM}")
        columns = _BOXES
    elif has_numbers == [True, False] and width <= 3:
        columns = _LAYERS[3]
    elif (width == 2 and not has_numbers[0]) or (width == 4 and all(has_numbers)) or (width == 3 and has_numbers[0]):
        columns = _LAYERS[width]
    else:
        raise InputError(f"{path} has no header, and is not laid out as Sonic Visualiser's layers are. {_NAME_THEM}")
    rows = [dict(zip(columns, [*cells, "", ""], strict=False)) for cells in records]
    if "duration" in columns:
        events = read_events(path, rows, lines, None)
        if all(each.end - each.start > each.start for each in events) and any(each.start for each in events):
            raise InputError(f"{path} has no header, and its second time could be a duration or an end. {_NAME_THEM}")
    return rows, list(lines)


def write(path: Path, events: Sequence[Event]) -> None:
    rows = ([each.start, to_microseconds(each.end - each.start), each.label] for each in as_marks(events))
    write_table(path, ["TIME", "DURATION", "LABEL"], rows)


FORMAT = Format("Sonic Visualiser", recognises, read, write)
