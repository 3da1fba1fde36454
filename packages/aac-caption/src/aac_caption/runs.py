"""Where a captioning run lives, and what it records of how it was asked for. Imports nothing heavy."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.study import folder_name

from aac_caption.settings import FitSettings

TEST_CAPTIONS = "test_captions.csv"
TUNINGS = "tunings"
_PATH_SETTINGS = ("audio", "domain", "mix", "vocabulary", "embeddings", "encoder", "name", "folder")


def run_folder(path: str | Path) -> RunFolder:
    return RunFolder(Path(path).expanduser(), "aac-caption")


def tuned_run(run: str | Path, tuning: str | Path | None) -> Path:
    """The folder that holds `run` as `tuning` adapts it: one of its own tunings by name, or any adapted run."""
    folder = run_folder(run)
    folder.metrics()
    if tuning is None:
        return folder.path
    for path in (folder.path / TUNINGS / tuning, folder.path / TUNINGS / folder_name(str(tuning)), tuning):
        if run_folder(path).is_started:
            return run_folder(path).path
    names = ", ".join(sorted(record.parent.name for record in (folder.path / TUNINGS).glob("*/run.json")))
    raise InputError(f'{run} has no tuning "{tuning}". It has: {names or "none; make one with adapt"}.')


def absolute(name: str | Path) -> str:
    """A file or folder as it is found from anywhere. Any other name, such as a hub model's, stays as it is."""
    path = Path(name).expanduser()
    # A folder that happens to be called "animals" or "passt" must not change what the word means.
    is_word = str(name).lower() in ("animals", "vehicles", "passt", "passt-30s", "precomputed")
    return str(path.resolve()) if not is_word and len(path.name) < 256 and path.exists() else str(name)


def as_config(settings: FitSettings, **paths: str | Path) -> dict[str, Any]:
    """What `--config` reads, given the command's positional `paths`."""
    return {name: str(Path(path).expanduser().resolve()) for name, path in paths.items()} | _anchored(asdict(settings))


def _anchored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _anchored(item) if key in _PATH_SETTINGS else item for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [absolute(item) for item in value]
    return value and absolute(value)
