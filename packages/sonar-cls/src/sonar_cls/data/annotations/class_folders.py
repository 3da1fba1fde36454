"""Labelled clips as recordings: each is one event, or in the background class none."""

from dataclasses import replace
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.annotations.labels import is_background_folder
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.wording import some


def read_clips(data: Path, group_column: str | None) -> Manifest:
    manifest = read_corpus(data, group_column=group_column)
    background = [label for label in manifest.classes if is_background_folder(label)]
    if not background:
        raise InputError(
            f"{data} has no tables of events, and none of its classes ({some(manifest.classes)}) is background. "
            "Name the tables with `annotations`, or add clips of a class called background."
        )
    entries = tuple(
        replace(entry, label="", events=() if entry.label in background else (_whole(entry),))
        for entry in manifest.entries
    )
    note = f"Each clip is one event over its whole length, and those of {some(background)} are background."
    return replace(manifest, corpus="annotations", entries=entries, notes=(*manifest.notes, note))


def _whole(entry: Entry) -> Event:
    try:
        end = entry.end or audiofeat.probe(entry.path).seconds
    except audiofeat.AudioError:
        end = entry.start  # Training and the audit name the file, together with every other unreadable one.
    return Event(entry.start, end, entry.label)
