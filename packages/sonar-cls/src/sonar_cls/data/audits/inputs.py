"""Reading and splitting the data of either task, so that a run gets just what its audit saw."""

from pathlib import Path

from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.annotations.synthetic_calls import marked_if_synthetic
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.recordings import split_recordings
from sonar_cls.data.splits.splitting import Split, make_split
from sonar_cls.settings import TrainSettings


def read_data(data: str | Path, settings: TrainSettings) -> Manifest:
    if settings.task == "detect":
        manifest = read_recordings(
            data,
            annotations=settings.annotations,
            label_column=settings.label_column,
            group_by=settings.group_by,
            group_column=settings.group_column,
        )
        return marked_if_synthetic(manifest)
    return read_corpus(
        data, subfolders=settings.subfolders, group_by=settings.group_by, group_column=settings.group_column
    )


def split_data(manifest: Manifest, settings: TrainSettings) -> Split:
    return (split_recordings if settings.task == "detect" else make_split)(manifest, settings.split)
