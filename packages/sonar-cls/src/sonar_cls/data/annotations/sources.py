"""Tables of events, each with the recordings that it is about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import database, finding, plain, read_named
from sonar_cls.data.annotations.labels import has_label_column
from sonar_cls.data.annotations.pairing import Pairing, on_disk
from sonar_cls.data.annotations.reviews import saved_at
from sonar_cls.data.annotations.tables import Format, Table
from sonar_cls.data.annotations.time_expansion import in_true_time
from sonar_cls.data.corpora.event import Event


@dataclass(frozen=True)
class Source:
    """A table that was read.

    Attributes:
        path: Where it is.
        table: What it says.
        files: The recording of each name in it that has one.
        own: The recording that it is about, if it names none.
    """

    path: Path
    table: Table
    files: dict[str, Path]
    own: Path | None = None

    @property
    def recordings(self) -> set[Path]:
        return {self.own} if self.own else {*self.files.values()}

    def heard(self) -> Iterator[tuple[Path, tuple[float, float]]]:
        """Each stretch of a review's recordings that a person went through whole."""
        spans = self.table.heard if isinstance(self.table, database.Marks) else {}
        return ((self.files[name], span) for name in spans if name in self.files for span in spans[name])

    def events(self) -> dict[Path, list[Event]]:
        by_file = defaultdict(list)
        for event in self.table.events:
            if file := self.own or self.files.get(event.path or ""):
                by_file[file].append(event)
        return in_true_time(by_file, self.table.is_as_played)


@dataclass
class Sources:
    """The tables to use, and those that are left out: with no audio, a detector's, and not of events."""

    used: list[Source] = field(default_factory=list)
    without_audio: list[Path] = field(default_factory=list)
    detections: list[Path] = field(default_factory=list)
    unrelated: list[Path] = field(default_factory=list)


def read_sources(
    places: Iterable[Path], files: Sequence[Path], label_column: str | None, *, is_named: bool, deep: bool = True
) -> Sources:
    """The tables among `places` and in those that are folders, paired with `files`.

    Args:
        places: A table here is used whoever wrote it.
        files: The recordings.
        label_column: The column that holds the classes, where several could.
        is_named: Whether the folders were named for their tables. A detector's are then used if there are no others.
        deep: Whether to look in subfolders, and to use all of a review, wherever its recordings lie.
    """
    pairing, found, waiting, tables = Pairing(files), Sources(), {}, {}
    for place in places:
        if not place.is_dir():
            tables[place] = read_named(place, label_column)
        for path in finding.candidates_below(place, deep):
            kind, opening = finding.glance(path)
            is_namesake = bool(pairing.name_in(path))
            if finding.is_own_table(opening):
                found.detections.append(path)
            elif kind is None or not (opening.lines or is_namesake):
                found.unrelated.append(path)
            else:
                is_labelled = any(has_label_column(names, label_column) for names in opening.headers)
                is_doubtful = kind is plain.FORMAT and not is_labelled and not is_namesake
                waiting[path] = (is_doubtful, len(path.parts), kind, is_namesake or finding.names_recordings(opening))
    only = files[0] if deep and len(files) == len(waiting | tables) == 1 else None
    scored, outputs, has_labels = {}, {*found.detections}, False
    # Those nearer the top first, since OUT.csv tells what OUT_annotations holds.
    for path, (is_doubtful, _, kind, may_fit) in sorted(waiting.items(), key=lambda each: (*each[1][:2], each[0])):
        if path in tables or finding.is_written_beside(path, outputs.__contains__):
            continue
        # Beside tables with labels, one of files and times alone is a log of the deployment.
        if is_doubtful and has_labels:
            found.unrelated.append(path)
        elif not (may_fit or only):
            found.without_audio.append(path)
        elif finding.is_detections(path, table := _read_found(path, kind, label_column)):
            scored[path] = table
            outputs.add(path)
        else:
            tables[path] = table
            has_labels = has_labels or any(event.label for event in table.events)

    pairing.learn_places(
        [*((path, table.names) for path, table in tables.items()), *((p, ()) for p in found.without_audio)]
    )
    for path, table in tables.items():
        source = source_of(path, table, pairing, only)
        if table.is_review and deep and not (is_named and source.recordings):
            elsewhere = {name: file for name in table.names if (file := on_disk(path, name))}
            source = Source(path, table, elsewhere | source.files, source.own)
        if source.recordings:
            found.used.append(source)
        elif table.events or table.names or pairing.name_in(path):
            found.without_audio.append(path)
    if is_named:
        found.used += _detections_meant(scored, found.used, pairing, only)
    found.detections = sorted(outputs - {source.path for source in found.used})
    return found


def _detections_meant(
    scored: dict[Path, Table], used: Sequence[Source], pairing: Pairing, only: Path | None
) -> list[Source]:
    """Beside people's tables, one with scores is used for a recording that has no other, but never BirdNET's."""
    pairing.learn_places((path, table.names) for path, table in scored.items())
    sources = [source for path, table in scored.items() if (source := source_of(path, table, pairing, only)).recordings]
    if not any(source.table.events for source in used):
        return sources
    marked = {file for source in used for file in source.recordings}
    return [
        each
        for each in sources
        if each.recordings == {pairing.named_after(each.path)} - marked
        and not finding.is_known_detectors(each.path, each.table)
    ]


def _read_found(path: Path, kind: Format, label_column: str | None) -> Table:
    try:
        return kind.read(path, label_column)
    except InputError:
        # A detector's table has its own columns, and will be left out whatever they are.
        with suppress(InputError):
            if label_column and finding.is_detections(path, table := kind.read(path, None)):
                return table
        raise


def source_of(path: Path, table: Table, pairing: Pairing, only: Path | None) -> Source:
    """`only` is the recording of a table that names none, whatever the table is called."""
    if not table.names:
        return Source(path, table, {}, pairing.named_after(path) or only)
    files = pairing.named_in(path, table.names)
    if not files and len(table.names) == 1 and (namesake := pairing.named_after(path)):
        # A recording and its table may have been renamed or moved together.
        is_renamed = not pairing.has_namesake(table.names[0])
        files = {table.names[0]: namesake} if is_renamed or namesake.parent == path.parent else {}
    return Source(path, table, files)


def earlier_reviews(near: Iterable[Path], named: Path | None, files: Sequence[Path]) -> list[Source]:
    """The reviews that are about some of `files`, oldest first: in the `near` folders, and at or below `named`."""
    tables = {named: read_named(named, None)} if named and not named.is_dir() else {}
    if tables and not any(table.is_review for table in tables.values()):
        raise InputError(f"{named} has no column decision. Give `decisions` what the review page saved.")
    for folder, deep in [*((each, False) for each in near), *([(named, True)] if named else [])]:
        for path in filter(finding.may_be_review, finding.candidates_below(folder, deep)):
            # A table that cannot be read here may be about anything, and training names it if it is a review.
            with suppress(InputError):
                tables[path.absolute()] = (database if database.is_database(path) else plain).read(path, None)
    pairing = Pairing(files)
    pairing.learn_places((path, table.names) for path, table in tables.items())
    sources = (source_of(path, tables[path], pairing, None) for path in sorted(tables, key=saved_at))
    return [source for source in sources if source.recordings and source.table.is_review]
