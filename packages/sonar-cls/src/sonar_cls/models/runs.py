"""Where a sonar run lives, and what it records of how it was asked for. Imports nothing heavy."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.settings import build_settings

from sonar_cls.settings import TrainSettings

WEIGHTS = "weights"
REPORT = "report.html"
SPLIT = "split.csv"
DECISIONS = "detector.json"
CHOICE = "choice.json"
PREDICTIONS = "test_predictions.npz"
_OTHER_TASK = {
    "detect": "is a detector, which finds events. Use detect, or from Python, Detector.",
    "classify": "is a classifier, which has no background or threshold. Use predict, or train with task detect.",
}


def run_folder(path: str | Path) -> RunFolder:
    return RunFolder(Path(path), "sonar-cls")


def as_config(data: str | Path, settings: TrainSettings) -> dict[str, Any]:
    """What `sonar-cls train --config` reads."""
    return {"data": str(Path(data).expanduser().resolve())} | asdict(settings)


def trained_settings(run: RunFolder, task: str | None = None) -> TrainSettings:
    """Of a finished run, without its hardware. A run of another `task` is refused."""
    run.metrics()
    config = {key: value for key, value in run.config().items() if key not in ("data", "hardware")}
    settings = build_settings(TrainSettings, config)
    if task not in (None, settings.task):
        raise InputError(f"{run.path} {_OTHER_TASK[settings.task]}")
    return settings
