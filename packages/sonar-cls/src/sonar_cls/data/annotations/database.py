"""A workbench's marks in SQLite: boxes, verdicts and stretches that were heard whole.

Rows of `marks` are only ever added. Those with one `key` are the history of one mark, and the last one stands.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from petl_methods import InputError
from petl_methods.experiment.files import replacing

from sonar_cls.data.annotations.labels import with_unknowns
from sonar_cls.data.annotations.plain import DECISIONS
from sonar_cls.data.annotations.reviews import Verdict
from sonar_cls.data.annotations.same_sounds import same_sounds
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.event import Event

FORMAT_VERSION = 1
SUFFIX = ".sqlite"
_COLUMNS = ("path", "start", "end", "label", "low_hz", "high_hz", "score", "decision", "reviewer", "time")
OPENING = Opening(("SQLite format 3",), (_COLUMNS,))
_APPLICATION = b"sonr"
_STATUSES = {word: status for status, word in DECISIONS.items()}
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {int.from_bytes(_APPLICATION)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE about (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE recordings (id INTEGER PRIMARY KEY, name TEXT NOT NULL, fingerprint TEXT NOT NULL);
CREATE TABLE marks (
    key TEXT NOT NULL, recording INTEGER NOT NULL REFERENCES recordings, kind TEXT NOT NULL, start REAL NOT NULL,
    end REAL NOT NULL, label TEXT NOT NULL, low REAL, high REAL, verdict TEXT NOT NULL, original_label TEXT NOT NULL,
    score REAL, is_removed INTEGER NOT NULL, reviewer TEXT NOT NULL, time TEXT NOT NULL, row INTEGER PRIMARY KEY
);
CREATE TRIGGER never_changed BEFORE UPDATE ON marks BEGIN SELECT RAISE(ABORT, 'marks are only ever added'); END;
CREATE TRIGGER never_deleted BEFORE DELETE ON marks BEGIN SELECT RAISE(ABORT, 'marks are only ever added'); END;
COMMIT;
"""


@dataclass(frozen=True, slots=True)
class Mark:
    """One row. A verdict whose `original_label` is another class than its `label` also rejects that one."""

    key: str
    recording: int
    kind: Literal["box", "verdict", "heard"]
    start: float
    end: float
    label: str = ""
    low: float | None = None
    high: float | None = None
    verdict: str = "accepted"
    original_label: str = ""
    score: float | None = None
    is_removed: bool = False
    reviewer: str = ""
    time: str = ""
    row: int | None = None

    def events(self) -> list[Event]:
        event = Event(self.start, self.end, self.label, self.low, self.high, self.score, None, _STATUSES[self.verdict])
        if self.original_label in ("", self.label):
            return [] if self.kind == "heard" else [event]
        first = replace(event, label=self.original_label, status="unknown" if event.status == "unknown" else "absent")
        return [event, first]


@dataclass(frozen=True)
class Marks(Table):
    """`heard` has, by recording, the stretches in which a person has marked every call."""

    heard: dict[str, list[tuple[float, float]]] = field(default_factory=dict)


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        header = file.read(72)
        return header.startswith(b"SQLite format 3\0") and header[68:] == _APPLICATION
    return False


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, which is on the disk when the block ends."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer version (format {version}). Upgrade sonar-cls.")
            # Unlike a write-ahead log, this leaves every saved mark in the one file that a user would copy.
            database.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL")
            with database:
                yield database
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise InputError(f"{path} cannot be written, since its disk is full. Free some room.") from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise InputError(f"{path} is damaged ({error}). Copy it again, or restore it from a backup.") from error
        raise InputError(f"{path} cannot be used ({error}). Check that it is there and can be written to.") from error


def create(path: Path, about: Mapping[str, str], names: Mapping[int, str], marks: Iterable[Mark] = ()) -> None:
    """`about` may give the recordings' `folder`, the same as `relative_folder` from the file's own, and a `split`."""
    with replacing(path) as temporary, closing(sqlite3.connect(temporary)) as database, database:
        database.executescript(_SCHEMA)
        database.executemany("INSERT INTO about VALUES (?, ?)", [(name, as_cell(about[name])) for name in about])
        database.executemany("INSERT INTO recordings VALUES (?, ?, '')", [(id_, as_cell(names[id_])) for id_ in names])
        for mark in marks:
            add(database, replace(mark, row=None))


def as_cell(name: str) -> str | bytes:
    """A file's name need not be valid text. `os.fsdecode` gives either kind back."""
    return name if name.isprintable() else os.fsencode(name)


def add(database: sqlite3.Connection, mark: Mark) -> Mark:
    added = database.execute(f"INSERT INTO marks VALUES ({', '.join('?' * len(fields(Mark)))})", astuple(mark))
    return replace(mark, row=added.lastrowid)


def latest_marks(database: sqlite3.Connection) -> list[Mark]:
    """The last row of each key, removed or not, in the order in which the marks were first made."""
    return list({row[0]: Mark(*row) for row in database.execute("SELECT * FROM marks ORDER BY row")}.values())


def about_of(database: sqlite3.Connection) -> dict[str, str]:
    return {name: os.fsdecode(value) for name, value in database.execute("SELECT * FROM about")}


def folder_of(path: Path, about: Mapping[str, str]) -> Path:
    """Where the recordings are. A project that was moved together with them finds them beside itself."""
    last = Path(about.get("folder", ""))
    beside = Path(os.path.normpath(path.absolute().parent / about.get("relative_folder", "")))
    return beside if "relative_folder" in about and not last.is_dir() and beside.is_dir() else last


def decided(marks: Iterable[Mark]) -> list[tuple[Event, Mark]]:
    """What one recording's marks say. On one sound and class, a reviewer's box or latest verdict is their answer."""
    pairs = [(event, mark) for mark in marks if not mark.is_removed for event in mark.events()]
    events, ranks = [event for event, _ in pairs], [(mark.kind == "box", mark.row or 0) for _, mark in pairs]
    whose = [(event.label, mark.reviewer.casefold()) for event, mark in pairs]
    return [
        pairs[index]
        for index, (_, same) in enumerate(same_sounds(events, events))
        if ranks[index][0] or not any(whose[other] == whose[index] and ranks[other] > ranks[index] for other in same)
    ]


def read(path: Path, label_column: str | None) -> Marks:
    """It is a review in which each box is an accepted call."""
    by_recording = defaultdict(list)
    with connected(path) as database:
        about, names = about_of(database), dict(database.execute("SELECT id, name FROM recordings"))
        for mark in (mark for mark in latest_marks(database) if not mark.is_removed):
            by_recording[mark.recording].append(mark)
    folder, split = folder_of(path, about), {"split": about["split"]} if "split" in about else {}
    events, details, heard = [], {}, {}
    for recording, marks in by_recording.items():
        name = str(folder / os.fsdecode(names[recording])) if names[recording] else ""
        pairs, blank = decided(marks), dict.fromkeys(_COLUMNS, "") | split | {"path": name}
        events += [as_verdict(event, mark, name or None) for event, mark in pairs]
        details[name] = [(mark.row or 0, blank | _cells(event, mark)) for event, mark in pairs] or [(0, blank)]
        if spans := [(mark.start, mark.end) for mark in marks if mark.kind == "heard"]:
            heard[name] = spans
    return Marks(with_unknowns(events), "label", details, (*_COLUMNS, *split), is_review=True, heard=heard)


def as_verdict(event: Event, mark: Mark, path: str | None) -> Verdict:
    return replace(Verdict.of(event), path=path, reviewer=mark.reviewer, time=mark.time, original=mark.original_label)


def _cells(e: Event, mark: Mark) -> dict[str, str]:
    cells = (e.start, e.end, e.label, e.low, e.high, e.score, DECISIONS[e.status], mark.reviewer, mark.time)
    return {name: str(cell) for name, cell in zip(_COLUMNS[1:], cells, strict=True) if cell is not None}


def as_mark(key: str, recording: int, event: Event) -> Mark:
    kind: Literal["box", "verdict"] = "box" if event.status == "present" else "verdict"
    mark = Mark(key, recording, kind, event.start, event.end, event.label, event.low, event.high)
    return replace(mark, verdict=DECISIONS[event.status], score=event.score)


def write(path: Path, events: Sequence[Event]) -> None:
    ids = {name: number for number, name in enumerate(dict.fromkeys(event.path or "" for event in events))}
    marks = (as_mark(str(key), ids[event.path or ""], event) for key, event in enumerate(events))
    create(path, {}, {number: name for name, number in ids.items()}, marks)


FORMAT = Format("a workbench's marks", lambda opening: opening is OPENING, read, write)
