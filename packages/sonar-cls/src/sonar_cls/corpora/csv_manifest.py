"""A CSV of `path` and `label`, and optionally `split`, `recording`, `vessel`, `start` and `end`."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from sonar_cls.corpora.columns import find_columns, read_part, read_times, uses_decimal_comma
from sonar_cls.corpora.file_finder import FileFinder
from sonar_cls.corpora.manifest import MAX_ENTRIES, Entry, Manifest, portable
from sonar_cls.wording import counted, some

_UNKNOWN = {"", "-", "?", "#n/a", "n/a", "na", "nan", "none", "null", "unknown"}


def read(path: Path) -> Manifest:
    table = read_table(
        path,
        lambda header: {"path", "label"} <= find_columns(header).keys(),
        max_rows=MAX_ENTRIES,
        expected="the columns path and label",
    )
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. List one audio file and its label on each.")
    columns = find_columns(table.columns)
    rows = [{column: row[name] for column, name in columns.items()} for row in table.rows]
    for row, line in zip(rows, table.lines, strict=True):
        for column in ("path", "label"):
            if not row[column].strip():
                raise InputError(f"{path}, line {line}: the {column} is empty. Fill it in, or delete the row.")

    root, files, notes = _locate(path, [row["path"] for row in rows])
    recordings, vessels = (_identities(row.get(column, "") for row in rows) for column in ("recording", "vessel"))
    decimal_comma = uses_decimal_comma(rows)
    listed: dict[tuple[object, ...], tuple[Entry, int]] = {}
    for row, line, file, recording, vessel in zip(rows, table.lines, files, recordings, vessels, strict=True):
        where = f"{path}, line {line}"
        name = portable(file.removeprefix(root + os.sep).replace(os.sep, "/").lstrip("/"))
        times, part = read_times(row, where, decimal_comma), read_part(row.get("split", ""), where)
        entry = Entry(file, name, _tidy(row["label"]), recording or name, vessel, *times, part)
        # One clip in two parts is kept, for the audit to report as a leak.
        earlier, earlier_line = listed.setdefault((file, times, part), (entry, line))
        if earlier != entry:
            raise InputError(
                f"{where}: {entry.title} has another label, recording or vessel on line {earlier_line}. "
                "Keep one row, or give each its own start and end."
            )

    entries = _spread_vessels([entry for entry, _ in listed.values()])
    _refuse_labels_that_differ_in_case(path, listed.values())
    if repeats := len(rows) - len(entries):
        notes.append(f"Left out {counted(repeats, 'repeated row')}.")
    if unused := [name for name in table.columns if name not in columns.values()]:
        notes.append(f"Columns that are not used: {some(unused, 10)}.")
    return Manifest("csv", root, tuple(entries), tuple(notes))


def _locate(path: Path, cells: list[str]) -> tuple[str, list[str], list[str]]:
    """The corpus's root, each cell's absolute path, and notes."""
    beside, finder = path.parent.resolve(), FileFinder()
    for base in (beside, Path.cwd()):
        found = {cell: finder.find(base, cell) for cell in dict.fromkeys(cells)}
        missing = [cell for cell, (_, exists) in found.items() if not exists]
        if len(missing) < len(found):
            break
    else:
        raise InputError(
            f"None of the files in {path} exists ({some(missing)}). Give this machine's paths, or ones from {beside}."
        )
    notes = [] if base == beside else [f"The paths in {path.name} are read from the working folder, {base}."]
    if missing:
        notes.append(f"Could not find {counted(len(missing), 'listed file')}: {some(missing)}.")
    # Names start from the audio's own folder where it is not the CSV's, so that moving either changes none.
    try:
        root = Path(os.path.commonpath({file.rpartition(os.sep)[0] + os.sep for file, ok in found.values() if ok}))
    except ValueError:  # Several Windows drives have no folder in common.
        root = beside
    return str(beside if root.is_relative_to(beside) else root), [found[cell][0] for cell in cells], notes


def _tidy(cell: str) -> str:
    return " ".join(portable(cell).split())


def _identities(cells: Iterable[str]) -> list[str | None]:
    """One spelling for names that differ only in case or spacing, since telling them apart would leak."""
    names = [_tidy(cell) for cell in cells]
    spelling = {name.casefold(): name for name in sorted(set(names), reverse=True)}
    return [None if name.casefold() in _UNKNOWN else spelling[name.casefold()] for name in names]


def _spread_vessels(entries: list[Entry]) -> list[Entry]:
    """A vessel typed on only some rows of a recording and class holds for the rest."""
    named: dict[tuple[str, str], set[str]] = defaultdict(set)
    for entry in entries:
        if entry.vessel:
            named[entry.recording, entry.label].add(entry.vessel)
    only = {group: vessels.pop() for group, vessels in named.items() if len(vessels) == 1}
    return [
        replace(entry, vessel=vessel)
        if not entry.vessel and (vessel := only.get((entry.recording, entry.label)))
        else entry
        for entry in entries
    ]


def _refuse_labels_that_differ_in_case(path: Path, listed: Iterable[tuple[Entry, int]]) -> None:
    first: dict[str, tuple[str, int]] = {}
    for entry, line in listed:
        label, label_line = first.setdefault(entry.label.casefold(), (entry.label, line))
        if label != entry.label:
            raise InputError(
                f'{path}, line {line}: the label "{entry.label}" differs only in case from "{label}" on line '
                f"{label_line}. Spell them alike if they are one class, or rename one."
            )
