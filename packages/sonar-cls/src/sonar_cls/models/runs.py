"""Where a sonar run lives, and what it records of how it was asked for. Imports nothing heavy."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings, flatten

from sonar_cls.models.migrations import migrated_config, migrated_request
from sonar_cls.paths import Paths, absolute
from sonar_cls.settings import TrainSettings

WEIGHTS = "weights"
REPORT = "report.html"
SPLIT = "split.csv"
DECISIONS = "detector.json"
HEAD = "head.safetensors"
FAMILIARITY = "familiarity.safetensors"
CHOICE = "choice.json"
PREDICTIONS = "test_predictions.npz"
_OTHER_TASK = {
    "detect": "is a detector, which finds events. Use detect, or from Python, Detector.",
    "classify": "is a classifier, which has no background or threshold. Use predict, or train with task detect.",
}


def run_folder(path: str | Path) -> RunFolder:
    return RunFolder(Path(path), "sonar-cls")


def as_config(data: Paths, settings: TrainSettings) -> dict[str, Any]:
    """What `sonar-cls train --config` reads."""
    return {"data": absolute(data)} | asdict(settings)


def as_asked(run: RunFolder, data: Paths, settings: TrainSettings) -> dict[str, Any]:
    """The request to record. One that repeats the run's own, or gives its config, stays in the words that it had."""
    asked = as_config(data, settings)
    if not run.is_started or (recorded := run.record()["asked"])["data"] != asked["data"]:
        return asked
    if changed_settings(run, settings) and not _is_its_config(run, settings):
        return asked
    return dict(recorded) | {"hardware": asked["hardware"]}


def changed_settings(run: RunFolder, settings: TrainSettings) -> set[str]:
    """The dotted names of those that differ from what a run was asked for. Hardware may change freely."""
    now = asdict(settings)
    then = migrated_request(run.record()["asked"], now, asdict(TrainSettings()))
    return {name for name, value in flatten(now).items() if then[name] != value and not name.startswith("hardware.")}


def _is_its_config(run: RunFolder, settings: TrainSettings) -> bool:
    if not run.resume_file.exists():
        return False
    return build_settings(TrainSettings, _settings_in(run.config())) == replace(settings, hardware=Hardware())


def _settings_in(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in ("data", "hardware")}


def stored_settings(run: RunFolder) -> TrainSettings:
    """With every automatic choice filled in, and without its hardware."""
    return build_settings(TrainSettings, _settings_in(migrated_config(run.config())))


def trained_settings(run: RunFolder, task: str | None = None) -> TrainSettings:
    """Of a finished run. A run of another `task` is refused."""
    run.metrics()
    settings = stored_settings(run)
    if task not in (None, settings.task):
        raise InputError(f"{run.path} {_OTHER_TASK[settings.task]}")
    return settings
