"""A CSV of `path` and `label`, and optionally `split`, `recording`, a group, and times."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import FileFinder

from sonar_cls.data.corpora import groups
from sonar_cls.data.corpora.columns import find_columns, read_part, read_rows, tidy
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest, portable
from sonar_cls.data.corpora.times import read_times, require_whole_lengths, unread_time_columns
from sonar_cls.wording import counted, some


def read(path: Path, group_column: str | None = None) -> Manifest:
    table = read_rows(
        path, lambda header: {"path", "label"} <= find_columns(header).keys(), "the columns path and label", MAX_ENTRIES
    )
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. List one audio file and its label on each.")
    columns = find_columns(table.columns)
    group_column, group_columns = groups.choose_column(path, table.columns, group_column)
    columns |= {"vessel": group_column} if group_column else {}
    noun = groups.noun_of(group_column)
    rows = [{column: row[name] for column, name in columns.items()} for row in table.rows]
    for row, line in zip(rows, table.lines, strict=True):
        for column in ("path", "label"):
            if not row[column].strip():
                raise InputError(f"{path}, line {line}: the {column} is empty. Fill it in, or delete the row.")

    root, files, notes = _locate(path, [row["path"] for row in rows])
    recordings, vessels = (
        groups.read_identities(path, columns.get(column), [row.get(column, "") for row in rows], table.lines)
        for column in ("recording", "vessel")
    )
    times = read_times(path, table.rows, table.lines, files)
    if times.lengths:
        require_whole_lengths(path, times.lengths, [row[times.lengths] for row in table.rows], table.lines, files)
    unused = [name for name in table.columns if name not in (*columns.values(), *times.columns)]
    if not times.columns and (unread := unread_time_columns(unused)):
        _refuse_rows_told_apart_by(path, unread, files, table.rows)
    listed: dict[tuple[object, ...], tuple[Entry, int]] = {}
    for row, line, file, span, recording, vessel in zip(
        rows, table.lines, files, times.spans, recordings, vessels, strict=True
    ):
        where = f"{path}, line {line}"
        name = portable(file.removeprefix(root + os.sep).replace(os.sep, "/").lstrip("/"))
        part = read_part(row.get("split", ""), where)
        entry = Entry(file, name, tidy(row["label"]), recording or name, vessel, span[0], span[1], part)
        # One clip in two parts is kept, for the audit to report as a leak.
        earlier, earlier_line = listed.setdefault((file, span, part), (entry, line))
        if earlier != entry:
            raise InputError(
                f"{where}: {entry.title} has another label, recording or {noun} on line {earlier_line}. "
                "Keep one row, or give each its own start and end."
            )

    entries = _spread_vessels([entry for entry, _ in listed.values()])
    _refuse_labels_that_differ_in_case(path, listed.values())
    if repeats := len(rows) - len(entries):
        notes.append(f"Left out {counted(repeats, 'repeated row')}.")
    notes += times.notes
    if len(group_columns) == 1:
        notes.append(f'The column "{group_column}" says which files belong together.')
    if unused:
        notes.append(f"Columns that are not used: {some(unused, 10)}.")
    return Manifest("csv", root, tuple(entries), tuple(notes), group_noun=noun, group_columns=group_columns)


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


def _refuse_rows_told_apart_by(path: Path, columns: list[str], files: list[str], rows: list[dict[str, str]]) -> None:
    """A "time" may be the time of day, but not if one file has several."""
    for column in columns:
        if len({(file, row[column].strip()) for file, row in zip(files, rows, strict=True)}) > len(set(files)):
            raise InputError(
                f'{path}: rows of one file differ in "{column}", which seems to give times. '
                "Give each row a start and an end (or a duration), in seconds."
            )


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
