"""Reading and splitting what a run trains on."""

from dataclasses import asdict, replace
from pathlib import Path

from petl_methods.experiment.files import RunFolder

from sonar_cls.annotations.recordings import read_recordings
from sonar_cls.annotations.synthetic_calls import marked_if_synthetic
from sonar_cls.corpora import read_corpus
from sonar_cls.corpora.manifest import Manifest
from sonar_cls.settings import TrainSettings
from sonar_cls.splits.recordings import split_recordings
from sonar_cls.splits.splitting import Split, SplitSettings, can_keep, make_split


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


def keeping_earlier_split(manifest: Manifest, settings: TrainSettings, run: RunFolder) -> TrainSettings:
    """Where a run is trained again on data that has changed, its test set stays as it was."""
    if settings.split.keep is not None or not run.is_started or not can_keep(manifest, settings.split, run.path):
        return settings
    record = run.record()
    asked = record["asked"]
    is_same = asdict(SplitSettings()) | asked["split"] | {"keep": None} == asdict(settings.split) and all(
        asked.get(name, getattr(TrainSettings(), name)) == getattr(settings, name)
        for name in ("task", "subfolders", "group_by", "group_column")
    )
    if not is_same or record["inputs"]["split"] == split_data(manifest, settings).fingerprint:
        return settings
    return replace(settings, split=replace(settings.split, keep=str(run.path.resolve())))
