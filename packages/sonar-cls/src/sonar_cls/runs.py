"""Where a sonar run lives, and what it records of how it was asked for. Imports nothing heavy."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from petl_methods.experiment.files import RunFolder

from sonar_cls.settings import TrainSettings

WEIGHTS = "weights"
REPORT = "report.html"
SPLIT = "split.csv"
DECISIONS = "detector.json"
CHOICE = "choice.json"
PREDICTIONS = "test_predictions.npz"


def run_folder(path: str | Path) -> RunFolder:
    return RunFolder(Path(path), "sonar-cls")


def as_config(data: str | Path, settings: TrainSettings) -> dict[str, Any]:
    """What `sonar-cls train --config` reads."""
    return {"data": str(Path(data).expanduser().resolve())} | asdict(settings)
