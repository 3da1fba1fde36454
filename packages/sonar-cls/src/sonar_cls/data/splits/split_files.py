"""Split files: a `split` column beside one that names files, recordings or groups."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileNames, read_table, write_table

from sonar_cls.data.corpora import corpus_of
from sonar_cls.data.corpora.columns import SPELLINGS, find_columns, read_part
from sonar_cls.data.corpora.duplicates import content_digest
from sonar_cls.data.corpora.groups import identity
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest, portable
from sonar_cls.data.corpora.times import read_times, to_microseconds
from sonar_cls.wording import counted, some

FORMAT_VERSION = 1
RUN_SPLIT = "split.csv"
_COLUMNS = ("name", "label", "recording", "vessel", "start", "end", "split", "format_version", "content", "first_label")
_SPELLINGS = (
    SPELLINGS | {"path": (*SPELLINGS["path"], "name")} | {c: (c,) for c in ("file_stem", "folder", "format_version")}
)
# A file that has several of these is matched by the first.
_MATCHED_BY = ("path", "file_stem", "recording", "vessel")


def write_split_file(path: str | Path, manifest: Manifest, parts: Sequence[str | None], first: Sequence[Entry]) -> None:
    rows = (
        (
            e.name,
            e.label,
            e.recording,
            e.vessel,
            e.start,
            e.end,
            part,
            FORMAT_VERSION,
            content_digest(e.path),
            was.label,
        )
        for e, part, was in zip(manifest.entries, parts, first, strict=True)
    )
    write_table(path, _COLUMNS, rows)


def read_split_file(path: Path, manifest: Manifest) -> tuple[list[str | None], list[str]]:
    """Each entry's part (None where the file gives it none), and notes."""
    noun = manifest.group_noun
    spellings = _SPELLINGS | {"vessel": (noun, *SPELLINGS["vessel"], "group")}

    def is_header(names: Sequence[str]) -> bool:
        columns = find_columns(names, spellings)
        return "split" in columns and any(column in columns for column in _MATCHED_BY)

    expected = f"the column split, and path, file_stem, recording or {noun}"
    table = read_table(path, is_header, max_rows=MAX_ENTRIES, expected=expected)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows.")
    columns = find_columns(table.columns, spellings)
    matched_by = next(column for column in _MATCHED_BY if column in columns)
    index = _EntryIndex(manifest, matched_by)

    given: dict[int, dict[str | None, int]] = defaultdict(dict)
    unmatched = []
    rows = [{column: row[name] for column, name in columns.items()} for row in table.rows]
    spans = read_times(path, table.rows, table.lines).spans
    for row, line, span in zip(rows, table.lines, spans, strict=True):
        where = f"{path}, line {line}"
        check_version(row.get("format_version", "").strip(), where)
        part = read_part(row["split"], where)
        name, found = index.find(row, span, where)
        for position in found:
            given[position].setdefault(part, line)
        if not found:
            unmatched.append(name)
    if not given:
        example = next(filter(None, map(index.identity, range(len(manifest.entries)))), "nothing: none is known")
        raise InputError(
            f"No row of {path} matches this corpus. Its {columns[matched_by]} column names "
            f"{some(unmatched, 1)}, where the corpus has {example}."
        )

    parts: list[str | None] = [None] * len(manifest.entries)
    for position, lines in given.items():
        entry = manifest.entries[position]
        if len(lines) > 1 and not (entry.split in lines and index.is_listed_twice(position)):
            first, second = list(lines.values())[:2]
            raise InputError(f"{path}, lines {first} and {second}: {entry.title} is given two splits. Keep one.")
        parts[position] = entry.split if len(lines) > 1 else next(iter(lines))
    notes = [f"No audio matches {counted(len(unmatched), 'row')} of {path.name}: {some(unmatched)}."]
    return parts, notes if unmatched else []


def check_version(cell: str, where: str) -> None:
    version = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", cell)
    if cell and not (version and int(version[1]) <= FORMAT_VERSION):
        raise InputError(
            f"{where}: the format version is {cell[:20]}, and this sonar-cls reads {FORMAT_VERSION}. Upgrade sonar-cls."
        )


class _EntryIndex:
    """Finds the entries that a row means: by exact name, else as `FileNames` matches it."""

    def __init__(self, manifest: Manifest, matched_by: str) -> None:
        self._entries, self._matched_by, self._corpus = manifest.entries, matched_by, corpus_of(manifest)
        self._exact = self._grouped(self.identity)

    def identity(self, position: int) -> str:
        entry = self._entries[position]
        return {"recording": entry.recording, "vessel": entry.vessel or ""}.get(self._matched_by, entry.name)

    def is_listed_twice(self, position: int) -> bool:
        return len(self._by_stretch[_stretch(self._entries[position])]) > 1

    def find(self, row: dict[str, str], times: tuple[float, float | None], where: str) -> tuple[str, list[int]]:
        """The name that a row gives, and the positions of its entries."""
        name = portable(row[self._matched_by])
        if not name.strip():
            raise InputError(f"{where}: the {self._matched_by} is empty. Fill it in, or delete the row.")
        if self._matched_by in ("recording", "vessel"):
            return name, self._exact.get(name) or self._by_key.get(self._key(name), [])
        if self._matched_by == "file_stem":
            name = "/".join(
                step.strip() for step in (row.get("label", ""), row.get("folder", ""), name) if step.strip()
            )
        found = self._exact.get(name) or self._by_likeness(name, where)
        if found and (times != (0.0, None) or "format_version" in row):
            names = self._file_names(found) if name not in self._exact else {name}
            found = [position for each in names for position in self._by_stretch.get((each, *times), [])]
        return name, found

    def _by_likeness(self, name: str, where: str) -> list[int]:
        keys = self._names.matches(name)
        found = [position for key in keys for position in self._by_key[key]]
        if len(keys) > 1:
            raise InputError(
                f"{where}: {name} could be any of {some(sorted(self._file_names(found)))}. Give its folders too."
            )
        return found

    def _file_names(self, positions: list[int]) -> set[str]:
        return {self._entries[position].name for position in positions}

    def _key(self, name: str) -> str:
        if self._matched_by in ("recording", "vessel"):
            return identity(name)
        return self._corpus.key(name.rpartition(".")[0] if audiofeat.is_audio(Path(name)) else name).casefold()

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        """Files that the corpus takes as one, such as those of a DeepShip folder, share a key."""
        return self._grouped(lambda position: self._key(self.identity(position)))

    @cached_property
    def _names(self) -> FileNames[str]:
        named = ((name, self._key(name)) for name in self._exact)
        return FileNames(named, lambda name: audiofeat.is_audio(Path(name)), self._corpus.key)

    @cached_property
    def _by_stretch(self) -> dict[tuple[str, float, float | None], list[int]]:
        positions = defaultdict(list)
        for position, entry in enumerate(self._entries):
            positions[_stretch(entry)].append(position)
        return positions

    def _grouped(self, key_of: Callable[[int], str]) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position in range(len(self._entries)):
            positions[key_of(position)].append(position)
        return positions


def _stretch(entry: Entry) -> tuple[str, float, float | None]:
    return entry.name, to_microseconds(entry.start), None if entry.end is None else to_microseconds(entry.end)
