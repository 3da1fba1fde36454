"""Raven's selection tables, with a row for each view of a selection, over one recording or a sequence of them."""

import re
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import write_text

from sonar_cls.data.annotations.labels import as_marks, choose_label_column, with_unknowns
from sonar_cls.data.annotations.rows import details_of, read_events, without_total
from sonar_cls.data.annotations.tables import Format, Table, as_tab_cell, lines_of, tab_cells
from sonar_cls.data.annotations.time_expansion import expansion_of, stretched
from sonar_cls.data.corpora.columns import Cells, Rows, column_name, read_rows, recording_of
from sonar_cls.data.corpora.event import Event

_BEGIN, _END = "begin_time_(s)", "end_time_(s)"
_CELL_OF_TWO_LINES = re.compile(r'\t"[^"\t]*\n[^"\t]*"(?:\t|$)', re.MULTILINE)


def is_header(names: Sequence[str]) -> bool:
    return _BEGIN in names and (_END in names or "delta_time_(s)" in names)


def read(path: Path, label_column: str | None) -> Table:
    columns, rows, lines = _cells(path)
    rows, lines = _one_row_a_selection(*without_total(rows, lines))
    if label_column is None and {"common_name", "species_code", "confidence"} <= {*columns}:
        label_column = "common_name"  # BirdNET wrote it.
    label = choose_label_column(path, columns, rows, label_column, ())
    events = with_unknowns(read_events(path, rows, lines, label))
    return Table(events, label, details_of(path, rows, lines), columns, is_as_played=True)


def _cells(path: Path) -> Cells:
    """Raven leaves quotes unpaired and ends a row at its last filled cell, neither of which a CSV may do."""
    numbered = list(lines_of(path))
    headers = (index for index, (_, line) in enumerate(numbered) if is_header([*map(column_name, line.split("\t"))]))
    top = next(headers, None)
    if top is None or _CELL_OF_TWO_LINES.search("\n".join(line for _, line in numbered)):
        return read_rows(path, is_header, "Raven's Begin Time (s) and End Time (s)")
    header = [column_name(cell) for cell in numbered[top][1].split("\t")]
    columns, rows, lines = tuple(filter(None, header)), [], []
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f'{path}: the column "{repeated[0]}" is repeated. Rename or delete one.')
    for number, line in numbered[top + 1 :]:
        cells = tab_cells(line.rstrip("\t "))
        if [*filter(None, map(column_name, cells))] == [*columns]:
            continue
        if len(cells) > len(header):
            raise InputError(f"{path}, line {number}: {len(cells)} cells under a header of {len(header)}.")
        named = dict(zip(header, cells, strict=False))
        # Short rows leave room for a stray tab, which would shift every time and frequency.
        if not re.fullmatch(r"[\d\s.,;-]*", named.get("channel", "")):
            raise InputError(f"{path}, line {number}: the channel is {named['channel'][:40]!r}. Is there a stray tab?")
        rows.append({name: named.get(name, "") for name in columns})
        lines.append(number)
    return Cells(columns, rows, lines)


def _one_row_a_selection(rows: Rows, lines: Sequence[int]) -> tuple[list[dict[str, str]], list[int]]:
    """The views of one selection are joined. Tables that were put end to end use the same numbers again."""
    selections: dict[tuple[object, ...], tuple[dict[str, str], int]] = {}
    for row, line in zip(rows, lines, strict=True):
        place = (row[_BEGIN].strip(), row.get(_END), row.get("channel"), recording_of(row))
        key = (row.get("selection", "").strip() or line, *place)
        joined, _ = selections.setdefault(key, (dict(row), line))
        is_spectrogram = row.get("view", "").strip().lower().startswith("spectrogram")
        joined |= {name: cell for name, cell in row.items() if cell.strip() and (is_spectrogram or not joined[name])}
    return [row for row, _ in selections.values()], [line for _, line in selections.values()]


def write(
    path: Path,
    events: Sequence[Event],
    *,
    audio: Path | None = None,
    nyquist: float | None = None,
    channel: int | None = None,
) -> None:
    """A selection table of one recording, which Raven can open from it.

    Args:
        path: Where to write.
        events: One with no band of its own reaches from 0 Hz to `nyquist`.
        audio: The recording, in place of each event's `path`.
        nyquist: Raven refuses a frequency above the recording's Nyquist, so none is written above this.
        channel: Counted from 0, where Raven counts from 1.
    """
    lines = [
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Begin File\tAnnotation\tProbability\tBegin Path\tFile Offset (s)"
    ]
    whole_path = str(audio.resolve()) if audio else None
    factor = expansion_of(audio)
    nyquist = nyquist and nyquist / factor
    for number, event in enumerate(as_marks(stretched(events, factor)), 1):
        high = min((each for each in (event.high, nyquist) if each is not None), default=0.0)
        # Rounded down, which stays under a Nyquist such as 5512.25.
        low, high = (int(each * 10 + 1e-6) / 10 for each in (min(event.low or 0.0, high), high))
        file = whole_path or event.path or ""
        name = audio.name if audio else re.split(r"[\\/]", file)[-1]
        score = "" if event.score is None else f"{event.score:.4f}"
        lines.append(
            f"{number}\tSpectrogram 1\t{(channel or 0) + 1}\t{event.start:.6f}\t{event.end:.6f}\t{low:.1f}\t"
            f"{high:.1f}\t{as_tab_cell(name)}\t{as_tab_cell(event.label)}\t{score}\t{as_tab_cell(file)}\t{event.start:.6f}"
        )
    write_text(path, "\n".join(lines) + "\n")


FORMAT = Format("Raven", lambda opening: opening.has_header(is_header), read, write)
