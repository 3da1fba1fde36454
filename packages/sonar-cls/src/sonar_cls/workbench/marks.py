"""What people have said of a project's recordings: the workbench's own marks, and the tables that were there."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from petl_methods import InputError

from sonar_cls.data.annotations import database
from sonar_cls.data.annotations.database import Mark
from sonar_cls.data.annotations.joining import joined_events
from sonar_cls.data.annotations.reviews import corrected, saved_at
from sonar_cls.data.annotations.same_sounds import same_sounds
from sonar_cls.data.annotations.sources import read_sources
from sonar_cls.data.corpora.event import Event
from sonar_cls.wording import counted, some
from sonar_cls.workbench.catalogue import Recording
from sonar_cls.workbench.project import Project


class Marks:
    """A copy in memory answers every question. It changes only after the disk has.

    Attributes:
        revision: It grows with every row that is added.
        tabled: By recording, the events of the tables that were there.
        notes: Sentences on those tables.
    """

    def __init__(self, project: Project, recordings: Mapping[int, Recording]) -> None:
        self._project, self._recordings, self._lock = project, recordings, threading.RLock()
        with database.connected(project.marks) as connection:
            self._latest = {mark.key: mark for mark in database.latest_marks(connection)}
        self._by_recording: dict[int, dict[str, Mark]] = defaultdict(dict)
        for mark in self._latest.values():
            self._by_recording[mark.recording][mark.key] = mark
        self._decided: dict[int, list[tuple[Event, Mark]]] = {}
        self._events: dict[int, list[Event]] = {}
        self.revision = max((mark.row or 0 for mark in self._latest.values()), default=0)
        self.tabled, self._tabled_whole, self.notes = dict[int, tuple[Event, ...]](), set[int](), list[str]()
        try:
            self._read_tables()
        except InputError as error:
            self.notes = [f"The tables among the recordings are not used: {error}"]

    def add(self, mark: Mark, seen: int | None) -> tuple[Mark, Mark | None]:
        """The row that was saved, and the one that it overruled if that is not the row which its maker had `seen`."""
        with self._lock:
            if (before := self._latest.get(mark.key)) and before.recording != mark.recording:
                raise InputError("That mark belongs to another recording.")
            if before and mark.kind == "verdict" and before.reviewer != mark.reviewer:
                raise InputError(f"That verdict is {before.reviewer}'s, and only they can change it.")
            if before and replace(before, time="", row=None) == mark:  # It was sent again, since its answer was lost.
                return before, None
            with database.connected(self._project.marks) as connection:
                time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
                mark = database.add(connection, replace(mark, time=time))
            self._latest[mark.key] = self._by_recording[mark.recording][mark.key] = mark
            self._decided.pop(mark.recording, None)
            self._events.pop(mark.recording, None)
            self.revision = mark.row or 0
            return mark, before if before and before.row != seen else None

    def last_box(self) -> int:
        """The row in which a box was last drawn, changed or deleted."""
        with self._lock:
            return max((mark.row or 0 for mark in self._latest.values() if mark.kind == "box"), default=0)

    def marked(self) -> list[int]:
        """The recordings of which anything has been said."""
        with self._lock:
            return list(dict.fromkeys([*self.tabled, *self._tabled_whole, *self._by_recording]))

    def latest(self, recording: int) -> list[Mark]:
        """With those that were removed."""
        with self._lock:
            return list(self._by_recording.get(recording, {}).values())

    def decided(self, recording: int) -> list[tuple[Event, Mark]]:
        with self._lock:
            if recording not in self._decided:
                self._decided[recording] = database.decided(self.latest(recording))
            return self._decided[recording]

    def events(self, recording: int) -> list[Event]:
        """All that is known: the tables' events as the marks have corrected them. Disputed ones are unknown."""
        with self._lock:
            if recording not in self._events:
                own = [database.as_verdict(event, mark, None) for event, mark in self.decided(recording)]
                self._events[recording] = corrected(self.tabled.get(recording, ()), [own])
            return self._events[recording]

    def dissent_from(self, mark: Mark) -> Mark | None:
        """Another reviewer's mark that says otherwise of the same sound."""
        others = [pair for pair in self.decided(mark.recording) if pair[1].reviewer != mark.reviewer]
        for event, same in same_sounds([] if mark.is_removed else mark.events(), [event for event, _ in others]):
            for theirs, other in map(others.__getitem__, same):
                if theirs.label == event.label and theirs.status != event.status:
                    return other
        return None

    def heard(self, recording: int) -> list[tuple[float, float]]:
        if self.is_tabled(recording):
            return [(0.0, self._recordings[recording].seconds)]
        return [
            (each.start, each.end) for each in self.latest(recording) if each.kind == "heard" and not each.is_removed
        ]

    def is_heard(self, recording: int, sound: Event) -> bool:
        return any(start <= sound.start and sound.end <= end for start, end in self.heard(recording))

    def is_tabled(self, recording: int) -> bool:
        """Whether a table marks all of its calls."""
        return recording in self._tabled_whole

    def tally(self) -> dict[str, Counter[str]]:
        """By class, how many events have each status."""
        tally: dict[str, Counter[str]] = defaultdict(Counter)
        for event in (event for recording in self.marked() for event in self.events(recording) if event.label):
            tally[event.label][event.status] += 1
        return dict(sorted(tally.items()))

    def _read_tables(self) -> None:
        project, ids = self._project, {each.path: each.id for each in self._recordings.values() if not each.error}
        options, is_folder = project.options, project.recordings.is_dir()
        found = read_sources([project.root], sorted(ids), options.label_column, is_named=False, deep=is_folder)
        used = [source for source in found.used if source.path != project.marks and source.recordings & ids.keys()]
        full = [source for source in used if not source.table.is_review]
        reviews = sorted((source for source in used if source.table.is_review), key=lambda each: saved_at(each.path))
        events, notes = joined_events([e.events() for e in full], [e.events() for e in reviews], options.channel)
        self.tabled = {ids[file]: own for file, own in events.items() if file in ids}
        self._tabled_whole = {ids[file] for source in full for file in source.recordings if file in ids}
        if used:
            marks = counted(sum(map(len, self.tabled.values())), "mark")
            whole = (
                f" Anything unmarked in {counted(len(self._tabled_whole), 'recording')} is learnt as background, so "
                "box any call that the tables missed."
            )
            read = f"Read {marks} from {some(each.path.name for each in used)}. Tables are never changed."
            self.notes = [read + whole * bool(self._tabled_whole), *notes]
        if lost := [path.name for path in found.without_audio if not path.is_relative_to(project.folder)]:
            self.notes.append(f"Left out {counted(len(lost), 'table')} with no recording here: {some(lost)}.")


def said_of(sound: Event, marked: Sequence[Event]) -> set[str]:
    """The statuses of those of a recording's events that are about this sound and its class."""
    known = [each for each in marked if each.label in ("", sound.label)]
    return {known[index].status for index in same_sounds([sound], known)[0][1]}
