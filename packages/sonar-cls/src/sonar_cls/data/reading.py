"""Reading the data of each task as the settings say. An option that the task has no use for is refused."""

from petl_methods import InputError

from sonar_cls.data.annotations.class_folders import refuse_joined_classes
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.annotations.synthetic_calls import marked_if_synthetic
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.settings import Paths, TrainSettings


def read_labelled(data: Paths, settings: TrainSettings) -> Manifest:
    if given := [name for name in ("annotations", "label_column", "all_heard") if getattr(settings, name)]:
        raise InputError(f"`{given[0]}` is for detection. Add `task` detect.")
    manifest = read_corpus(
        data, subfolders=settings.subfolders, group_by=settings.group_by, group_column=settings.group_column
    )
    refuse_joined_classes(manifest)
    return manifest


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
