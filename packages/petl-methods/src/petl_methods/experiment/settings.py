"""Settings dataclasses from presets, YAML and dotted overrides."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from petl_methods.errors import InputError

SettingsT = TypeVar("SettingsT")
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


class SettingError(InputError):
    """A setting that does not exist, or a value of the wrong type."""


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


def build_settings(settings_class: type[SettingsT], *layers: Mapping[str, Any]) -> SettingsT:
    """Type-checked settings from nested or dotted mappings. Later layers win, and all win over their `preset`."""
    values: dict[str, Any] = {}
    for layer in layers:
        values |= flatten(layer)
    if (preset := values.pop("preset", None)) is not None:
        presets = getattr(settings_class, "PRESETS", {})
        if (name := str(preset).lower()) not in presets:
            raise InputError(f'there is no preset "{preset}". Choose from: {", ".join(presets)}.')
        values = flatten(presets[name]) | values
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(settings_class)
    with checked(get_type_hints(settings_class), values):
        return settings_class(**parser.instantiate(parser.parse_object(values)))


@contextmanager
def checked(hints: Mapping[str, Any], values: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Puts jsonargparse's objections into plain words, and refuses the `values` that it would let through."""
    by_key = _dotted(hints)
    for key, value in flatten(values or {}).items():
        advice = _group_advice(key, by_key)
        if value is None and (advice or NoneType not in get_args(by_key.get(key, str | None))):
            raise InputError(f"{key} has no value. Give one, or remove it.")
        if advice and not is_dataclass(value):
            raise SettingError(f"{advice}, not {value}.")
    try:
        yield
    except ArgumentError as error:
        raise SettingError(_plain_sentence(error, by_key)) from error


def _plain_sentence(error: ArgumentError, by_key: Mapping[str, Any]) -> str:
    """What jsonargparse objects to, without its Python types. `by_key` has the type of each dotted setting."""
    text = one_line(error)
    if unknown := re.search(
        r"(?:Group '(.*?)' does not accept option|Option|unrecognized arguments:) (?:'|--)([^' =]+)", text
    ):
        key = ".".join(filter(None, unknown.groups()))
        if advice := _group_advice(key, by_key):
            return f"{advice}."
        close = difflib.get_close_matches(key, by_key, 1, 0.7) or [name for name in by_key if name.endswith(f".{key}")]
        return f'there is no option "{key}".' + (f" Did you mean {close[0]}?" if close else "")
    if ambiguous := re.search(r"ambiguous option: --([\w.]+)", text):
        return f"{advice}." if (advice := _group_advice(ambiguous[1], by_key)) else text
    keys = re.findall(r'Parser key "(.*?)"', text)
    # A key inside a group that was given as one value is reported after the group's own, and without its prefix.
    if not keys or not (key := next((key for key in (".".join(keys), *keys) if key in by_key), "")):
        return text
    values = re.findall(r"(?:Given value: |Got value: |Unable to load config \")(.*?)\"?$", text)
    value = values[0].rpartition("Given value: ")[2][:80] if values else ""
    expected = _in_words(by_key[key], key)
    has_comma = re.fullmatch(r"[+-]?\d+(,\d+)+", value) and "number" in expected and "list" not in expected
    advice = " Write decimals with a point, and no separator between thousands." if has_comma else ""
    if expected == "text":
        advice = " In YAML, put it in quotes."
    return f"{key} must be {expected}" + (f", not {value}." if value else ".") + advice


def _dotted(hints: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    by_key: dict[str, Any] = {}
    for name, hint in hints.items():
        if is_dataclass(hint):
            by_key |= _dotted(get_type_hints(hint), f"{prefix}{name}.")
        elif get_origin(hint) is not ClassVar:
            by_key[f"{prefix}{name}"] = hint
    return by_key


def _group_advice(key: str, by_key: Mapping[str, Any]) -> str | None:
    first = next((name for name in by_key if name.startswith(f"{key}.")), None)
    return first and f"{key} must be given as its separate settings, such as {first}"


def _in_words(hint: Any, key: str) -> str:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_in_words(each, key) for each in arguments if each is not NoneType)
    if origin is Literal:
        return "one of " * (len(arguments) > 1) + ", ".join(map(str, arguments))
    if origin in (dict, Mapping):
        return f"given as separate settings, each named {key}.NAME"
    if origin in (tuple, list, Sequence):
        is_fixed = origin is tuple and ... not in arguments and len(arguments)
        return f"a list in square brackets{f' of {is_fixed} items' if is_fixed else ''}" + (
            f", each item {_in_words(arguments[0], key)}" if arguments else ""
        )
    return _IN_WORDS.get(hint, f"a {getattr(hint, '__name__', hint)}")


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
