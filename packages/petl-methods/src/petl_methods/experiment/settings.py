"""Settings dataclasses from presets, YAML and dotted overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, get_args, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from petl_methods.errors import InputError

__all__ = ["WithPresets", "build_settings", "flatten", "one_line", "require_positive"]

SettingsT = TypeVar("SettingsT")


@dataclass(frozen=True)
class WithPresets:
    """Settings with named starting points, which a command offers as `--preset`."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> Self:
        """The settings of one of `PRESETS`, with some of them changed."""
        return replace(build_settings(cls, {"preset": name}), **changes)


def require_positive(settings: object, *names: str) -> None:
    """Refuses a setting that is zero, negative or not finite. None, which means automatic, passes."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"{name} must be above 0, not {value}.")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"split": {"by": 1}} as {"split.by": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def preset_values(settings_class: type, name: str) -> dict[str, Any]:
    """The dotted settings that a class's `PRESETS` holds under `name`."""
    presets = getattr(settings_class, "PRESETS", {})
    if name.lower() not in presets:
        raise InputError(f'there is no preset "{name}". Choose from: {", ".join(presets)}.')
    return flatten(presets[name.lower()])


def build_settings(settings_class: type[SettingsT], *layers: Mapping[str, Any]) -> SettingsT:
    """Type-checked settings from nested or dotted mappings. Later layers win, and all win over their `preset`."""
    values: dict[str, Any] = {}
    for layer in layers:
        values |= flatten(layer)
    if (preset := values.pop("preset", None)) is not None:
        values = preset_values(settings_class, str(preset)) | values
    refuse_empty(settings_class, values)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(settings_class)
    try:
        return settings_class(**parser.instantiate(parser.parse_object(values)))
    except ArgumentError as error:
        raise InputError(one_line(error)) from error


def refuse_empty(settings_class: Any, values: Mapping[str, Any]) -> None:
    """jsonargparse lets `name:` with nothing after it through as None, whatever the setting's type."""
    for key in (key for key, value in flatten(values).items() if value is None):
        hint = settings_class
        for name in key.split("."):
            hint = get_type_hints(hint).get(name) if is_dataclass(hint) else None
        if hint is not None and type(None) not in get_args(hint):
            raise InputError(f"{key} has no value. Give one, or remove it.")


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


class _NoRepeatsLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would silently drop a method that was copied and not renamed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.YAMLError(f'line {key.start_mark.line + 1}: "{name}" is given twice')
            seen.add(name)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _NoRepeatsLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {one_line(error)}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold `name: value` lines.")
    return content
