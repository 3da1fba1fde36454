"""Which pretrained model a tuning belongs on, and the settings with which that model was made.

All of it is data. Nothing here chooses a class, or becomes an argument that could make a library fetch code.
"""

import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

import torch
from torch import nn

from petl_methods.errors import TuningError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_IN_HUB_CACHE = re.compile(r".*/models--([^/]+)/snapshots/([0-9a-f]{40})(?:/(.+))?")
# With no dot or slash, a word can be neither a path nor a module or a repository.
_WORD = re.compile(r"[\w -]*")
_NOT_SETTINGS = re.compile(r"_.*|.*_class|.*_implementation|architectures|auto_map|model_type|quantization_config")
_DTYPES = {"float64": torch.float64, "float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class BaseModel:
    """`name` is a hub's name for the model or, if `is_folder`, the end of its folder's path."""

    name: str
    is_folder: bool = False
    revision: str | None = None
    subfolder: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: nn.Module, tuning: Path) -> Self | None:
        """None unless the model itself came from a `from_pretrained`."""
        if not (given := name_or_path(model)):
            return None
        settings = settings_of(config) if hasattr(config := getattr(model, "config", None), "to_dict") else {}
        if cached := _IN_HUB_CACHE.fullmatch(Path(given).as_posix()):
            return cls(cached[1].replace("--", "/"), revision=cached[2], subfolder=cached[3], settings=settings)
        if _HUB_NAME.fullmatch(given) and not Path(given).is_dir():
            return cls(given, settings=settings)
        return cls(_end_of_path(Path(given).resolve(), tuning.resolve()), is_folder=True, settings=settings)

    @classmethod
    def read(cls, record: dict[str, Any]) -> Self:
        base = replace(cls(**record), settings=dict(record.get("settings", {})))
        if not (base.is_folder or _HUB_NAME.fullmatch(base.name)):
            raise ValueError(f"{base.name!r} is no model's name")
        for path in map(PurePosixPath, (base.name, base.subfolder or "")):
            if path.is_absolute() or ".." in re.split(r"[/\\]", str(path)):
                raise ValueError(f"{path} leads out of its folder")
        return base

    def location(self, tuning: Path) -> str:
        """What to give to `from_pretrained`. A folder is never looked for on a hub, where it would be a stranger's."""
        if not self.is_folder:
            return self.name
        own = tuning.resolve()
        found = [holder / self.name for holder in (own, *own.parents, Path.cwd()) if (holder / self.name).is_dir()]
        if found:
            # The tuning's folder may only be named after the model's.
            return str(min(found, key=lambda folder: folder == own))
        raise TuningError(
            f'{tuning} was trained on the folder "{self.name}", which is neither near it nor in the working '
            "directory. Give that model's folder as base."
        )


def name_or_path(model: nn.Module) -> str:
    """What transformers' or diffusers' `from_pretrained` was given."""
    given = getattr(model, "name_or_path", None) or getattr(getattr(model, "config", None), "_name_or_path", None)
    return str(given or "")


def _end_of_path(base: Path, tuning: Path) -> str:
    """Enough to find the folder from the tuning or the working directory, and never the way down to a user's home."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (Path's own raises for a user who has none)
    too_high = {Path(base.anchor), *home.resolve().parents}
    near = {*tuning.parents, tuning, Path.cwd()} - too_high
    return next((base.relative_to(holder).as_posix() for holder in base.parents if holder in near), base.name)


def settings_of(config: Any) -> dict[str, Any]:
    """The numbers, switches, single words and labels of a transformers configuration and of those inside it."""
    settings: dict[str, Any] = {}
    for key, value in vars(config).items():
        if _NOT_SETTINGS.fullmatch(key):
            continue
        if hasattr(value, "to_dict"):
            settings[key] = settings_of(value)
        elif key == "dtype" and (name := str(value).removeprefix("torch.")) in _DTYPES:
            settings[key] = name
        elif key == "id2label" and value:
            settings[key] = {str(number): str(label) for number, label in value.items()}
        elif key != "label2id" and _is_plain(value):
            settings[key] = value
    return settings


def apply_settings(config: Any, settings: dict[str, Any]) -> None:
    """Only what the configuration has already, and what `settings_of` could have given, is set."""
    for key, value in settings.items():
        if key not in vars(config) or _NOT_SETTINGS.fullmatch(key):
            continue
        present = getattr(config, key)
        if hasattr(present, "to_dict"):
            apply_settings(present, value or {})
        elif key == "dtype":
            config.dtype = _DTYPES.get(value, present)
        elif key == "id2label" and value:
            config.id2label = {int(number): label for number, label in value.items()}
            config.label2id = {label: number for number, label in config.id2label.items()}
        elif _is_plain(value) and value != (list(present) if isinstance(present, tuple) else present):
            setattr(config, key, value)


def _is_plain(value: Any) -> bool:
    """Whether JSON gives it back as it is, with no text in it but single words."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain([key, item]) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    return value is None or (isinstance(value, int | float) and math.isfinite(value))
