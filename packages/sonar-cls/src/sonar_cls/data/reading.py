"""Reading the data of each task as the settings say. An option that the task has no use for is refused."""

from contextlib import suppress
from dataclasses import replace

import audiofeat
from petl_methods import InputError

from sonar_cls.data.annotations.class_folders import refuse_joined_classes
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.annotations.synthetic_calls import marked_if_synthetic
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.layout import left_out_notes
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.paths import Paths
from sonar_cls.settings import TrainSettings


def read_labelled(data: Paths, settings: TrainSettings) -> Manifest:
    if given := [name for name in ("annotations", "label_column", "all_heard") if getattr(settings, name)]:
        raise InputError(f"`{given[0]}` is for detection. Add `task` detect.")
    manifest = read_corpus(
        data, subfolders=settings.subfolders, group_by=settings.group_by, group_column=settings.group_column
    )
    refuse_joined_classes(manifest)
    return _where_times_hold(manifest)


def read_annotated(data: Paths, settings: TrainSettings) -> Manifest:
    if settings.subfolders != "recording":
        raise InputError("`subfolders` is for classifying. For detection, give the groups by `group_by` or a column.")
    manifest = read_recordings(
        data,
        annotations=settings.annotations,
        label_column=settings.label_column,
        group_by=settings.group_by,
        group_column=settings.group_column,
        channel=settings.channel,
        all_heard=settings.all_heard,
    )
    return marked_if_synthetic(manifest)


def _where_times_hold(manifest: Manifest) -> Manifest:
    """A file that has lost a stretch of unknown length would put its rows' labels on other sounds."""
    shifted = set()
    for path in {entry.path for entry in manifest.entries if entry.is_stretch}:
        with suppress(audiofeat.AudioError):  # Training and the audit name it, with every other unreadable file.
            if not audiofeat.probe(path).times_hold:
                shifted.add(path)
    names = sorted({entry.name for entry in manifest.entries if entry.path in shifted})
    notes = left_out_notes(names, "in which damage has shifted the times")
    if not (entries := tuple(entry for entry in manifest.entries if entry.path not in shifted)):
        raise InputError(" ".join([*notes, "No audio is left."]))
    return replace(manifest, entries=entries, notes=(*manifest.notes, *notes))
