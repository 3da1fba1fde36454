"""What every corpus reader returns, and all that training sees of a corpus."""

import hashlib
import json
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sonar_cls.data.corpora.event import Event

MAX_ENTRIES = 1_000_000
PARTS = ("train", "validation", "test")
PART_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled audio file, or one stretch of it.

    Attributes:
        path: Where the file is, as an absolute path.
        name: Its path below the corpus's root, with "/", the same in every copy. Stretches of one file share it.
        label: Its class.
        recording: The continuous recording that it is or was cut from; unique in the corpus.
        vessel: Its group, where that is known: a vessel, or whatever `Manifest.group_noun` says.
        start: Where the stretch starts in the file, in seconds.
        end: Where it ends; None is the end of the file.
        split: Its part in the corpus's own split, if there is one: "train", "validation" or "test".
        events: For detection, what is marked in the file; `label` is then empty. None for a labelled clip.
        is_reviewed: Whether the time that no event covers is background, or was never looked at.
        site: For detection, where it was recorded, if that is known.
        day: For detection, the day on which it began, if that is known.
    """

    path: str
    name: str
    label: str
    recording: str
    vessel: str | None
    start: float = 0.0
    end: float | None = None
    split: str | None = None
    events: tuple[Event, ...] | None = None
    is_reviewed: bool = True
    site: str | None = None
    day: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """The class of the clip, or of each event that is present."""
        if self.events is None:
            return (self.label,)
        return tuple(event.label for event in self.events if event.status == "present")

    @property
    def span(self) -> tuple[float, float]:
        """Start and end in seconds, with infinity for the end of the file."""
        return float(self.start), math.inf if self.end is None else float(self.end)

    @property
    def is_stretch(self) -> bool:
        """Whether it has a start or an end of its own, and so may be only a part of its file."""
        return bool(self.start) or self.end is not None

    @property
    def title(self) -> str:
        """The name, with the times if it is only a stretch of the file."""
        if self.end is None:
            return f"{self.name} (from {self.start:g} s)" if self.start else self.name
        return f"{self.name} ({self.start:g} to {self.end:g} s)"


@dataclass(frozen=True)
class Manifest:
    """The labelled audio of a corpus.

    Attributes:
        corpus: The layout that was recognised: "deepship", "shipsear", "vtuad", "folders" or "csv".
        root: The folder that the entries' names start from.
        entries: The audio, sorted by name and start.
        notes: Sentences for the log and the report, about whatever was missing, left out or assumed.
        sample_rate: The rate at which the HPT paper reads this corpus, if it does.
        segment_seconds: The paper's segment length for it.
        synthetic: Whether the audio is simulated.
        batch_size: The paper's batch size for it.
        group_noun: The user's word for what `Entry.vessel` names, such as "vessel", "site" or "group".
        group_columns: The columns that could hold the groups, of a table in which the user chose none.
    """

    corpus: str
    root: str
    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()
    sample_rate: int | None = None
    segment_seconds: float | None = None
    synthetic: bool = False
    batch_size: int = 64
    group_noun: str = "vessel"
    group_columns: tuple[str, ...] = ()

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The labels that have audio, sorted."""
        return tuple(sorted({label for entry in self.entries for label in entry.labels}))


def portable(name: str) -> str:
    """A file name as valid Unicode in one normal form, whichever system wrote it."""
    return unicodedata.normalize("NFC", name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace"))


def digest(rows: Iterable[tuple[object, ...]]) -> str:
    """A short hash of rows, whatever their order."""
    return hashlib.sha256("\n".join(sorted(map(json.dumps, rows))).encode()).hexdigest()[:16]
