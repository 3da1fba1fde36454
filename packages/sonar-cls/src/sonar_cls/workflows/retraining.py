"""The settings and the split of a run whose folder holds an earlier one: to resume it, or to keep its test set."""

from dataclasses import replace

from petl_methods.experiment.files import RunFolder

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split, can_keep
from sonar_cls.models.runs import SPLIT, changed_settings
from sonar_cls.settings import SplitSettings, TrainSettings
from sonar_cls.workflows.tasks import Task


def split_to_resume(task: Task, manifest: Manifest, settings: TrainSettings, run: RunFolder) -> tuple[Manifest, Split]:
    """The split that it began with, even if another would be dealt now."""
    divided = task.divide(manifest, settings.split)
    if divided[1].fingerprint == run.record()["inputs"]["split"]:
        return divided
    return task.divide(manifest, SplitSettings(file=str(run.path / SPLIT)))


def keeping_earlier_split(task: Task, manifest: Manifest, settings: TrainSettings, run: RunFolder) -> TrainSettings:
    """Where a run is trained again on data that has changed, its test set stays as it was."""
    if settings.split.keep is not None or not run.is_started or not can_keep(manifest, settings.split, run.path):
        return settings
    changed = changed_settings(run, settings) - {"split.keep"}
    if any(name.partition(".")[0] in ("split", "task", "subfolders", "group_by", "group_column") for name in changed):
        return settings
    if run.record()["inputs"]["split"] == task.divide(manifest, settings.split)[1].fingerprint:
        return settings
    return replace(settings, split=replace(settings.split, keep=str(run.path.resolve())))
