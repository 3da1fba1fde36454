"""Where a captioning run lives, and what it records of how it was asked for. Imports nothing heavy."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from audiofeat import backbone_names
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.settings import build_settings, flatten
from petl_methods.experiment.study import folder_name

from aac_caption.presets import RELEASED_SMALL
from aac_caption.settings import FitSettings

SettingsT = TypeVar("SettingsT", bound=FitSettings)
TEST_CAPTIONS = "test_captions.csv"
TUNINGS = "tunings"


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


def reads_embeddings(run: RunFolder) -> bool:
    """Whether a finished run was trained on precomputed embeddings. A damaged one is for loading to describe."""
    return bool(flatten(run.read_json("model.json")).get("encoder.folder"))


def absolute(name: str | Path) -> str:
    """A file or folder as it is found from anywhere. Any other name, such as a hub model's, stays as it is."""
    path = Path(name).expanduser()
    # A folder that happens to be called "animals" or "passt" must not change what the word means.
    is_word = str(name).lower() in ("animals", "vehicles", "passt", "passt-30s", "precomputed")
    return str(path.resolve()) if not is_word and len(path.name) < 256 and path.exists() else str(name)


def absolute_encoder(name: str | Path) -> str:
    """`absolute` of each of the backbones that are joined in an encoder's name."""
    if absolute(name) != str(name):
        return absolute(name)
    return "+".join(absolute(source) + (f":{blocks}" if blocks else "") for source, blocks in backbone_names(name))


def as_config(settings: FitSettings, **paths: str | Path) -> dict[str, Any]:
    """What `--config` reads, given the command's positional `paths`."""
    return {name: str(Path(path).expanduser().resolve()) for name, path in paths.items()} | _anchored(asdict(settings))


def settings_for(
    folder: RunFolder, settings: SettingsT, paths: Mapping[str, str | Path], overwrite: bool = False
) -> tuple[SettingsT, dict[str, Any]]:
    """The settings to train with in `folder`, and what it should record as asked for.

    The command that started a run of release 0.1 still means that run, though the presets have changed since.
    """
    asked = as_config(settings, **paths)
    if overwrite or not (folder.is_finished or folder.resume_file.exists()):
        return settings, asked
    if "min_steps" in (stored := folder.record()["asked"]):
        return settings, asked
    before, now = flatten(stored), flatten(json.loads(json.dumps(asked)))
    small, released = flatten(settings.PRESETS["small"]), RELEASED_SMALL[type(settings).__name__]
    then = now | {
        key: released[key]
        for key in released
        if now[key] == small.get(key) and before.get(key, released[key]) == released[key]
    }
    defaults = flatten(json.loads(json.dumps(as_config(type(settings)()))))
    if any(
        value != before.get(key, defaults.get(key)) for key, value in then.items() if not key.startswith("hardware.")
    ):
        return settings, asked
    values = {key: value for key, value in then.items() if key not in paths}
    return build_settings(type(settings), values, {"min_steps": 0}), stored | {"hardware": asked["hardware"]}


def _anchored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _PATH_SETTINGS.get(key, lambda same: same)(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [absolute(item) for item in value]
    return value and absolute(value)


_PATH_SETTINGS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("audio", "domain", "mix", "vocabulary", "embeddings", "encoder", "folder"), _anchored),
    "name": absolute_encoder,
}
