"""What a model is given to learn from. Some marks are held back, so that models can be compared on them."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from petl_methods import InputError

from sonar_cls.data.annotations import database
from sonar_cls.data.annotations.database import Mark
from sonar_cls.data.corpora.event import Event
from sonar_cls.workbench.catalogue import Recording
from sonar_cls.workbench.marks import Marks
from sonar_cls.workbench.project import Project

# Of a class's accepted calls, and of its rejected ones, the first so many are all learnt, and then four in five.
ALWAYS_LEARNT, ONE_IN = 10, 5


def write_lessons(project: Project, model: int, recordings: Mapping[int, Recording], marks: Marks) -> None:
    """In the format of the marks themselves, for `train`. One that is held back is unsure, and so is not learnt."""
    usable = [each for each in marks.marked() if not recordings[each].error and recordings[each].path.exists()]
    made = {(each, event.start): mark.row or 0 for each in usable for event, mark in marks.decided(each)}
    every = sorted(
        ((each, event) for each in usable for event in marks.events(each)),
        key=lambda pair: made.get((pair[0], pair[1].start), 0),
    )
    if not any(event.status == "present" for _, event in every):
        raise InputError("There is nothing to learn from yet. Draw a box around a few calls on the Listen screen.")
    lessons, seen = list[Mark](), Counter[tuple[str, str]]()
    for recording, event in every:
        seen[event.label, event.status] += 1
        # By its place alone, so that the same ones are held back from every model.
        lot = zlib.crc32(f"{recording} {round((event.start + event.end) / 2)}".encode())
        is_held = seen[event.label, event.status] > ALWAYS_LEARNT and not lot % ONE_IN
        event = replace(event, status="unknown") if is_held else event
        lessons.append(database.as_mark(str(len(lessons)), recording, event))
    for recording in usable:
        lessons += [Mark(f"{recording} {span}", recording, "heard", *span) for span in marks.heard(recording)]
    folder, path = project.root, project.lessons(model)
    about = {"folder": str(folder), "split": "train", "revision": str(marks.revision)}
    about |= {"relative_folder": os.path.relpath(folder, path.parent)} if folder.drive == path.drive else {}
    database.create(path, about, {each: recordings[each].name for each in usable}, lessons)


def learnt_by(project: Project, model: int) -> tuple[dict[int, list[Event]], int]:
    """The events that it learnt from, by recording, and the revision of the marks that it was given."""
    learnt: dict[int, list[Event]] = defaultdict(list)
    with database.connected(project.lessons(model)) as connection:
        for mark in database.latest_marks(connection):
            learnt[mark.recording] += [event for event in mark.events() if event.status != "unknown"]
        return learnt, int(database.about_of(connection)["revision"])
