"""From what was typed, and the configs that it names, to the arguments of a command's function."""

import argparse
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import yaml
from jsonargparse import ArgumentParser

from petl_methods.errors import InputError
from petl_methods.experiment.commands.command import REQUIRED, Command, Option
from petl_methods.experiment.commands.shell import expanded
from petl_methods.experiment.settings import build_settings, checked, read_yaml


def parse(command: Command, words: Sequence[str]) -> dict[str, Any]:
    """Each parameter's value. Flags override configs, which override the preset."""
    parser = ArgumentParser(exit_on_error=False, add_help=False)
    parser.add_argument("--config", action="config")
    for each in command.options.values():
        if each.is_positional:
            parser.add_argument(each.name, type=str, nargs="*" if each.is_list else "?", default=argparse.SUPPRESS)
        else:
            parser.add_argument(f"--{each.name}", type=each.hint)
    hints = {name: each.hint for name, each in command.options.items()}
    with checked(hints):
        given = parser.parse_args(_configs_first(list(_respelt(words, command)), command), defaults=False)

    arguments: dict[str, Any] = {}
    for name, each in command.options.items():
        value = given.get(name, each.default)
        if each.parameter not in command.groups:
            arguments[each.parameter] = _value(each, each.default if value == [] else value)
        elif name in given:
            arguments.setdefault(each.parameter, {})[name.removeprefix(f"{each.parameter}.")] = value
    parameters = inspect.signature(command.target).parameters
    for name, group in command.groups.items():
        stays_none = name not in arguments and name != "settings" and parameters[name].default is None
        arguments[name] = None if stays_none else build_settings(group, arguments.get(name, {}))
    return arguments


def as_yaml(command: Command, arguments: Mapping[str, Any]) -> str:
    """A config that gives these arguments again."""
    config: dict[str, Any] = {}
    for name, each in command.options.items():
        value = arguments[each.parameter]
        if value is REQUIRED or name == "preset" or (value is None and each.parameter in command.groups):
            continue
        if each.parameter in command.groups:
            value = asdict(value)
            for key in name.removeprefix(f"{each.parameter}.").split("."):
                value = value[key]
        *groups, key = name.split(".")
        place = config
        for group in groups:
            place = place.setdefault(group, {})
        place[key] = value
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def call(function: Callable[..., Any], arguments: Mapping[str, Any], *first: Any) -> Any:
    """`function` of `first`, and of those of the arguments that it names."""
    names = list(inspect.signature(function).parameters)[len(first) :]
    return function(*first, **{name: arguments[name] for name in names if name in arguments})


def _value(option: Option, value: Any) -> Any:
    if option.is_list and isinstance(value, str | list):
        paths = expanded([value] if isinstance(value, str) else value)
        return paths[0] if len(paths) == 1 and option.hint | str == option.hint else paths
    if isinstance(value, str) and dict[str, str | None] in get_args(option.hint):
        pairs = [pair.partition("=") for pair in value.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f'`{option.name}` takes pairs joined by commas, as in A=B,C=D, not "{value}".')
        return {key.strip(): item.strip() or None for key, _, item in pairs}
    return value


def _configs_first(words: list[str], command: Command) -> list[str]:
    """Hands jsonargparse each config's content, since it would read the file in the locale's encoding."""
    configs, others, remaining = [], [], iter(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if name != "--config" or not (path := value or next(remaining, None)):
            others.append(word)
            continue
        config = read_yaml(Path(path))
        for key, each in command.options.items():
            if each.is_positional and config.get(key, "") is None:
                del config[key]
            elif each.is_positional and each.is_list and isinstance(config.get(key), str):
                config[key] = [config[key]]
        with checked({key: each.hint for key, each in command.options.items()}, config):
            configs.append(f"--config={yaml.safe_dump(config, default_flow_style=True)}")
    return configs + others


def _respelt(words: Sequence[str], command: Command) -> Iterator[str]:
    """Lets `--batch-size` stand for `--batch_size`, and a bare `--json` for `--json true`."""
    switches = {f"--{name}" for name, each in command.options.items() if bool in (each.hint, *get_args(each.hint))}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            word = f"--{name.replace('-', '_')}{equals}{value}"
        yield word + "=true" * (word in switches and following.lower() not in ("true", "false", "yes", "no"))
