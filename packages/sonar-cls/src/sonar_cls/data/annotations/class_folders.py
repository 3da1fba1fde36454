"""Labelled clips as recordings: each is one event, or in the background class none.

As in BirdNET's training data, a class `-wren` holds what is not a wren, and `wren,owl` holds both.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.annotations.labels import is_background_folder
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.wording import some

_NEGATED = re.compile(r"-([^\W\d].*)")


def holds_no_events(name: str) -> bool:
    return is_background_folder(name) or bool(_NEGATED.fullmatch(name))


def read_clips(data: Sequence[Path], group_column: str | None) -> Manifest:
    manifest = read_corpus(data, group_column=group_column)
    if not any(map(holds_no_events, manifest.classes)):
        raise InputError(
            f"{some(map(str, data))} has no tables of events, and none of its classes ({some(manifest.classes)}) is "
            "background. Name the tables with `annotations`, or add clips of a class called background."
        )
    said = {name: _meaning(name, manifest.classes) for name in manifest.classes}
    classes = {label for marks in said.values() for label, is_present in marks.items() if is_present}
    entries = tuple(_marked(entry, said[entry.label], classes) for entry in manifest.entries)
    notes = ["Each clip is one event over its whole length."]
    if background := [name for name, marks in said.items() if not marks]:
        notes.append(f"The clips of {some(background)} are background.")
    if special := [name for name, marks in said.items() if marks and [*marks] != [name]]:
        notes.append(f"In {some(special)}, a comma joins classes, and a hyphen before one says that it is absent.")
    return replace(manifest, corpus="annotations", entries=entries, notes=(*manifest.notes, *notes))


def refuse_joined_classes(manifest: Manifest) -> None:
    """A classifier gives each clip one class, so it cannot learn from a clip that has two, or only lacks one."""
    classes = manifest.classes
    if joined := [name for name in classes if {*_meaning(name, classes)} & {*classes} - {name}]:
        raise InputError(
            f"The classes {some(joined)} seem to join or to negate other classes, as in BirdNET's training folders. "
            "Set `task` to detect, which reads them so, or rename them."
        )


def _meaning(name: str, names: Collection[str]) -> dict[str, bool]:
    """Whether each class that a name speaks of is present. "Dog, barking" is one, unless "Dog" is a class too."""
    parts = [part.strip() for part in name.split(",") if part.strip()]
    if ", " in name and not any(part.removeprefix("-") in names for part in parts):
        parts = [name]
    negated = {part: _NEGATED.fullmatch(part) for part in parts if not is_background_folder(part)}
    return {found[1] if found else part: not found for part, found in negated.items()}


def _marked(entry: Entry, said: dict[str, bool], classes: set[str]) -> Entry:
    try:
        end = entry.end or (audiofeat.probe(entry.path).seconds if said else 0.0)
    except audiofeat.AudioError:
        end = entry.start  # Training and the audit name the file, together with every other unreadable one.
    events = (Event(entry.start, end, label, status="present" if said[label] else "absent") for label in sorted(said))
    # A clip that is only known not to be a wren may well hold an owl.
    is_reviewed = not said or any(said.values()) or classes <= said.keys()
    return replace(entry, label="", events=tuple(events), is_reviewed=is_reviewed)
