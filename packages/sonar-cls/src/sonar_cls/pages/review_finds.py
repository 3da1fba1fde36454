"""The events of a table as a review needs them: one for each row, with its recording and any earlier verdict."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder

from sonar_cls.data.annotations.pairing import Pairing
from sonar_cls.data.annotations.plain import DECISIONS
from sonar_cls.data.annotations.reviews import verdicts_on
from sonar_cls.data.annotations.rows import read_numbers
from sonar_cls.data.annotations.sources import Source, earlier_reviews, source_of
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora.columns import tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.results.counts.columns import CLOSEST
from sonar_cls.wording import counted, some

# Verdicts are sought this many folders above a recording: its day, card, site and survey.
_LEVELS_UP = 4


@dataclass(frozen=True, slots=True)
class Find(Event):
    """What one card shows. Its `label` is the detector's.

    Attributes:
        verdict: An earlier decision, and the class that it gave.
        time: Its clock time, if the table says. Of a passage, that of its closest approach.
        closest: Of a passage, the second of its file at which the ship was nearest.
        is_example: Whether a search was given this very sound.
        place: In the order in which the page is to be judged; or, where it has none, its rank in its class.
        period: In a queue of the best finds, a number for its class, recorder and period.
        confirmed: How many calls of that period are accepted already.
    """

    verdict: tuple[str, str] | None = None
    time: datetime | None = None
    closest: float | None = None
    is_example: bool = False
    place: int = 0
    period: int = 0
    confirmed: int = 0

    @classmethod
    def of(cls, event: Event, **more: Any) -> "Find":
        return cls(**{each.name: getattr(event, each.name) for each in fields(Event)} | more)


def finds_of(path: Path, table: Table) -> list[Find]:
    """A relabelled call is read as two events, under its new class and its old one, but it is one find."""
    # The rows that became events, in the same order.
    marked = [
        (name, line, row)
        for name, own in table.details.items()
        for line, row in own
        if row.get("start", "").strip() and row.get("decision", "none").strip()
    ]
    column = CLOSEST if CLOSEST in table.columns else None
    nearest = read_numbers(path, column, [row for *_, row in marked], [line for _, line, _ in marked])
    rows: dict[str, deque[tuple[dict[str, str], float | None]]] = defaultdict(deque)
    for (name, _, row), closest in zip(marked, nearest, strict=True):
        rows[name].append((row, closest))
    finds, events = [], deque(table.events)
    while events:
        event = events.popleft()
        row, closest = left.popleft() if (left := rows[event.path or ""]) else ({}, None)
        verdict = (DECISIONS[event.status], event.label) if table.is_review else None
        labels = {tidy(row.get(each or "", "")) for each in (table.label_column, "original_label")} - {""}
        if verdict and len(labels) == 2 and events and (events[0].start, events[0].end) == (event.start, event.end):
            event = events.popleft()
        finds.append(Find.of(event, verdict=verdict, **_told_by(row, event, closest)))
    return finds


def _told_by(row: Mapping[str, str], event: Event, closest: float | None) -> dict[str, Any]:
    """What a survey's or a search's own columns add. Once a spreadsheet has respelt a time, the file's own is used."""
    told: dict[str, Any] = {"is_example": row.get("is_example", "").strip().lower() == "true"}
    if CLOSEST in row:
        told["closest"] = (
            (event.start + event.end) / 2 if closest is None else min(max(event.start, closest), event.end)
        )
    with suppress(ValueError):
        told["time"] = datetime.fromisoformat(
            row.get(f"{CLOSEST}_time" if CLOSEST in row else "clock_time", "").strip()
        )
    return told


def with_recordings(path: Path, table: Table, audio: str | Path | None) -> tuple[list[Find], list[str]]:
    """Each event that has a recording, with that file's absolute path; and sentences on the rest."""
    names, path = list(dict.fromkeys(event.path or "" for event in table.events)), path.absolute()
    home, files = path if path.is_dir() else path.parent, dict[str, Path]()
    if audio is None:
        finder = FileFinder()
        for name in filter(None, names):
            places = (finder.find(base, name) for base in (home, Path.cwd()))
            files |= next(({name: Path(file)} for file, exists in places if exists and audiofeat.is_audio(file)), {})
    folder = home if audio is None else Path(audio).expanduser().absolute()
    if not folder.exists():
        raise InputError(f"{audio} does not exist. Give `audio` the folder of the recordings.")
    # If some paths lead to their files, a namesake of one that does not is another recording.
    if not files:
        pairing = Pairing(audiofeat.find_audio(folder) if folder.is_dir() else [folder])
        pairing.learn_places([(path, table.names)])
        source = source_of(path, table, pairing, None if folder.is_dir() else folder)
        files = {"": source.own} if source.own else source.files
    missing = [name for name in names if name not in files]
    if not files:
        problem = "names no recording" if names == [""] else f"names {some(missing)}, not found there or in {folder}"
        raise InputError(f"{path} {problem}. Say where the audio is with `audio`.")
    by_file: Mapping[Path, Sequence[Any]] = Source(path, table, files).events()
    found = [replace(find, path=str(file)) for file, own in by_file.items() for find in own]
    left_out = f"Left out {counted(len(table.events) - len(found), 'event')} with no audio here: {some(missing)}."
    return found, [left_out] * bool(missing)


def with_verdicts(
    finds: Sequence[Find], beside: Sequence[Path], decisions: Path | None
) -> tuple[list[Find], list[str]]:
    """With what earlier reviews decided of each, and a sentence on that. `finds` are in order of file."""
    files = [Path(file or "") for file in dict.fromkeys(find.path for find in finds)]
    folders = {each.absolute().parent for each in beside} | {
        folder for file in files for folder in file.parents[:_LEVELS_UP]
    }
    folders |= {inner for folder in folders for name in ("[Rr]eview*", "[Dd]ecision*") for inner in folder.glob(name)}
    reviews = earlier_reviews(sorted(folders), decisions, files)
    decided = [review.events() for review in reviews]
    verdicts: list[Event | None] = []
    for file, own in groupby(finds, lambda find: Path(find.path or "")):
        verdicts += verdicts_on(list(own), [each.get(file, []) for each in decided])
    judged = [
        replace(find, verdict=(DECISIONS[verdict.status], verdict.label)) if verdict else find
        for find, verdict in zip(finds, verdicts, strict=True)
    ]
    count, names = sum(map(bool, verdicts)), some(portable(review.path.name) for review in reviews)
    return judged, [f"Shown as already judged, from {names}: {counted(count, 'event')}."] * bool(count)
