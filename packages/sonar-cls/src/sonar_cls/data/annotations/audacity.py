"""Audacity's labels: start, end and text between tabs, each perhaps with a line of frequencies under it."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import write_text

from sonar_cls.data.annotations.labels import as_marks, with_unknowns
from sonar_cls.data.annotations.rows import read_events
from sonar_cls.data.annotations.tables import NUMBER, Format, Opening, Table, as_tab_cell, is_title, lines_of, tab_cells
from sonar_cls.data.annotations.time_expansion import expansion_of, stretched
from sonar_cls.data.corpora.event import Event

_TIME = re.compile(rf"\s*(?:\d+:){{0,2}}{NUMBER}\s*")


def recognises(opening: Opening) -> bool:
    """A track with no labels is exported as an empty file. A slip in the first label is for reading to name."""
    rows = [tab_cells(line) for line in dropwhile(lambda line: is_title(line, "\t"), opening.lines)]
    times = [sum(bool(_TIME.fullmatch(cell)) for cell in cells[:2]) for cells in rows]
    return not opening.lines or (2 in times and times[0] > 0) or (times == [1] and len(rows[0]) == 3)


def read(path: Path, label_column: str | None) -> Table:
    rows: list[dict[str, str]] = []
    lines = []
    for number, line in dropwhile(lambda each: is_title(each[1], "\t"), lines_of(path)):
        first, second, *rest = [*tab_cells(line.rstrip()), ""]
        if first.strip() == "\\":
            if not rows or not rest:
                raise InputError(f"{path}, line {number}: a backslash starts the two frequencies of a label above it.")
            rows[-1] |= {"low": second, "high": rest[0]}
            continue
        # BirdNET puts its confidence after the label.
        score = rest.pop(1) if len(rest) == 3 and re.fullmatch(NUMBER, rest[1].strip()) else ""
        rows.append({"start": first, "end": second, "label": " ".join(rest), "score": score, "low": "", "high": ""})
        lines.append(number)
    return Table(with_unknowns(read_events(path, rows, lines, "label")), is_as_played=True)


def write(path: Path, events: Sequence[Event], *, audio: Path | None = None) -> None:
    """With `audio`, the labels of a time-expanded file lie where Audacity plays their sounds."""
    lines = []
    for event in as_marks(stretched(events, expansion_of(audio))):
        lines.append(f"{event.start:.6f}\t{event.end:.6f}\t{as_tab_cell(event.label)}\n")
        if event.low is not None and event.high is not None:
            lines.append(f"\\\t{event.low:.6f}\t{event.high:.6f}\n")
    write_text(path, "".join(lines))


FORMAT = Format("Audacity", recognises, read, write)
