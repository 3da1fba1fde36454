"""Training again on data that has changed."""

from dataclasses import asdict, replace

from petl_methods.experiment.files import RunFolder

from sonar_cls.data.audits.inputs import split_data
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import SplitSettings, can_keep
from sonar_cls.settings import TrainSettings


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
