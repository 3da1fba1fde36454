"""Tables of events, each with the recordings that it is about."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import finding, format_of, not_annotations, plain, raven
from sonar_cls.data.annotations.labels import has_label_column
from sonar_cls.data.annotations.pairing import Pairing
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.event import Event


@dataclass(frozen=True)
class Source:
    """A table that was read.

    Attributes:
        path: Where it is.
        kind: Its format.
        table: What it says.
        files: The recording of each name in it that has one.
        own: The recording that it alone is about, if it is not a table of many.
    """

    path: Path
    kind: Format
    table: Table
    files: dict[str, Path]
    own: Path | None

    @property
    def recordings(self) -> set[Path]:
        return {self.own} if self.own else {*self.files.values()}

    def events(self) -> dict[Path, list[Event]]:
        by_file = defaultdict(list)
        for event in self.table.events:
            if file := self.own or self.files.get(event.path or ""):
                by_file[file].append(event)
        return by_file


@dataclass
class Sources:
    """The tables to use, and those that are left out: with no audio, a detector's, and not of events."""

    used: list[Source] = field(default_factory=list)
    without_audio: list[Path] = field(default_factory=list)
    detections: list[Path] = field(default_factory=list)
    unrelated: list[Path] = field(default_factory=list)


def named_source(path: Path, files: Sequence[Path], label_column: str | None) -> Sources:
    """A table that the user named must be read, and must fit."""
    if (kind := format_of(Opening.of(path))) is None:
        raise not_annotations(path)
    source = source_of(path, kind, kind.read(path, label_column), Pairing(files), files[0] if len(files) == 1 else None)
    return Sources([source]) if source else Sources(without_audio=[path])


def sources_below(
    folder: Path, files: Sequence[Path], label_column: str | None, *, is_named: bool, deep: bool = True
) -> Sources:
    """In a folder that the user named for its tables, a detector's are used where there are no others."""
    pairing, found, waiting, scored = Pairing(files), Sources(), [], []
    for path in finding.candidates_below(folder, deep):
        kind, opening = finding.glance(path)
        if finding.is_own_table(opening):
            found.detections.append(path)
        elif kind is None or not (opening.lines or pairing.named_after(path)):
            found.unrelated.append(path)
        else:
            is_labelled = any(has_label_column(names, label_column) for names in opening.headers)
            is_doubtful = kind is plain.FORMAT and not is_labelled and not pairing.named_after(path)
            waiting.append((is_doubtful, len(path.parts), path, kind, finding.names_recordings(opening)))
    only = files[0] if deep and len(files) == len(waiting) == 1 else None
    # Those nearer the top first, since OUT.csv tells what OUT_annotations holds.
    for is_doubtful, _, path, kind, has_names in sorted(waiting, key=lambda each: each[:3]):
        if finding.is_written_beside(path, found.detections):
            continue
        # Beside tables with labels, one of files and times alone is a log of the deployment.
        if is_doubtful and any(event.label for source in found.used for event in source.table.events):
            found.unrelated.append(path)
            continue
        if not (has_names or only or pairing.named_after(path)):
            found.without_audio.append(path)
            continue
        table = _read_found(path, kind, label_column)
        source = source_of(path, kind, table, pairing, only)
        if finding.is_detections(table):
            found.detections.append(path)
            scored += [source] if source else []
        elif source:
            found.used.append(source)
        else:
            found.without_audio.append(path)
    if is_named:
        marked = {file for source in found.used for file in source.recordings}
        is_alone = not any(source.table.events for source in found.used)
        meant = [each for each in scored if is_alone or (each.own and each.own not in marked)]
        found.used += meant
        found.detections = sorted({*found.detections} - {source.path for source in meant})
    return found


def _read_found(path: Path, kind: Format, label_column: str | None) -> Table:
    try:
        return kind.read(path, label_column)
    except InputError:
        # A detector's table has its own columns, and will be left out whatever they are.
        with suppress(InputError):
            if label_column and finding.is_detections(table := kind.read(path, None)):
                return table
        raise


def source_of(path: Path, kind: Format, table: Table, pairing: Pairing, only: Path | None) -> Source | None:
    """None if it is about no recording that is here."""
    files = pairing.named_in(path, table.names)
    if len(table.names) > 1:
        return Source(path, kind, table, files, None) if files or pairing.is_part_of(path, table.names) else None
    namesake = pairing.named_after(path)
    if files:
        (file,) = files.values()
        is_own = file == namesake or kind is raven.FORMAT
        return Source(path, kind, table, files, file if is_own else None)
    # A recording and its table may have been renamed together.
    if own := namesake or (None if table.names else only):
        return Source(path, kind, table, dict.fromkeys(table.names, own), own)
    is_empty_list = not table.names and not table.events and kind is not raven.FORMAT and table.columns
    return Source(path, kind, table, {}, None) if is_empty_list else None


def covered_by(source: Source, others: Sequence[Source], files: Sequence[Path], root: Path) -> set[Path]:
    """The recordings that a table of many has reviewed: a whole folder's, unless another table has some of them."""
    named = source.recordings
    taken = {file for other in others if other is not source for file in other.recordings} - named
    home = source.path.parent if named and all(file.is_relative_to(source.path.parent) for file in named) else root
    for folder in (home, *([Path(os.path.commonpath([file.parent for file in named]))] if named else [])):
        if not any(file.is_relative_to(folder) for file in taken):
            return {file for file in files if file.is_relative_to(folder)}
    return named
