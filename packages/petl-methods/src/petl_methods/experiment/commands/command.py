"""A command is a library function, and a record of what the terminal adds to it."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import docstring_parser

from petl_methods.experiment.hardware import Hardware

REQUIRED = inspect.Parameter.empty
_SETTINGS = "settings"
_HARDWARE_IN_USE = ("hardware.accelerator", "hardware.precision")
_JSON = "Print the result as JSON."
_ENCODING = "The encoding of tables that are not in Unicode, such as cp1251. By default Windows-1252."


@dataclass(frozen=True)
class Option:
    """One positional argument or flag. `parameter` takes its value, alone or as a field of a dataclass."""

    name: str
    parameter: str
    hint: Any
    default: Any
    help: str
    is_positional: bool = False

    @property
    def is_list(self) -> bool:
        return list[str] in (self.hint, *get_args(self.hint))


@dataclass(frozen=True)
class Command:
    """What the terminal adds to a function, whose signature and docstring give the arguments and their help.

    A dataclass's fields become options: `--split.seed`, or `--epochs` for the one named `settings`. Types that cannot
    be typed, such as callbacks, are left out, and `progress` is always on.

    Args:
        function: As "package:name". It is imported only when needed, and its module must not import torch.
        show: Prints the result, which is its first parameter. Its others get the function's arguments of their names,
            and any that the function lacks is an option of the terminal alone, such as `json`.
        main: The options that `--help` lists; by default all. A positional parameter named here becomes an option.
        defaults: In place of the function's. A callable computes one from the arguments that it names, and its
            docstring is added to the help.
        hidden: Parameters and options that the command does not offer.
        flags: The option's name, for a parameter that has another.
        reads_tables: Whether to offer `--encoding`.
    """

    function: str | Callable[..., Any]
    show: Callable[..., None] | None = None
    main: Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    hidden: Sequence[str] = ()
    flags: Mapping[str, str] = field(default_factory=dict)
    reads_tables: bool = True

    @cached_property
    def target(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(self.function) if isinstance(self.function, str) else self.function

    @property
    def summary(self) -> str:
        return docstring_parser.parse(self.target.__doc__ or "").short_description or ""

    @cached_property
    def groups(self) -> dict[str, Any]:
        """The dataclass of each parameter that takes one."""
        offered = _parameters(self.target, ["progress", *self.hidden])
        return {each.parameter: each.hint for each in offered if is_dataclass(each.hint)}

    @cached_property
    def options(self) -> dict[str, Option]:
        parameters = list(_parameters(self.target, ["progress", *self.hidden]))
        if self.show:
            result = next(iter(inspect.signature(self.show).parameters))
            extras = _parameters(self.show, [result, *inspect.signature(self.target).parameters])
            parameters += [
                replace(each, is_positional=False, help=each.help or _JSON * (each.name == "json")) for each in extras
            ]
        if self.reads_tables:
            parameters.append(Option("encoding", "encoding", str | None, None, _ENCODING))
        return {each.name: each for one in parameters for each in self._offered(one) if each.name not in self.hidden}

    def _offered(self, option: Option) -> Iterator[Option]:
        if option.parameter in self.groups:
            if presets := getattr(option.hint, "PRESETS", None):
                yield Option("preset", option.parameter, str | None, None, f"Start from one of: {', '.join(presets)}.")
            prefix = "" if option.name == _SETTINGS else f"{option.name}."
            for each in _fields(option.hint(), option.parameter, prefix):
                # Hardware that is not among the settings of training is for using a finished run.
                if option.hint is not Hardware or each.name in _HARDWARE_IN_USE:
                    yield each
            return
        name, default = self.flags.get(option.name, option.name), self.defaults.get(option.name, option.default)
        if callable(default) and default is not REQUIRED:
            text = " ".join(f"{option.help} {default.__doc__ or ''}".split())
            option, default = replace(option, hint=option.hint | None, help=text), None
        yield replace(option, name=name, default=default, is_positional=option.is_positional and name not in self.main)


def _parameters(function: Callable[..., Any], skipped: Sequence[str]) -> Iterator[Option]:
    helps = _helps(function)
    for name, each in inspect.signature(function).parameters.items():
        if name not in skipped and (hint := _typable(_resolved(each.annotation, function))):
            yield Option(name, name, hint, each.default, helps.get(name, ""), each.kind is not each.KEYWORD_ONLY)


def _fields(defaults: Any, parameter: str, prefix: str) -> Iterator[Option]:
    hints, helps = get_type_hints(type(defaults)), _helps(*reversed(type(defaults).__mro__))
    for each in fields(defaults):
        if is_dataclass(value := getattr(defaults, each.name)):
            yield from _fields(value, parameter, f"{prefix}{each.name}.")
        elif each.init:
            yield Option(f"{prefix}{each.name}", parameter, hints[each.name], value, helps.get(each.name, ""))


def _helps(*documented: Any) -> dict[str, str]:
    described = (each for one in documented for each in docstring_parser.parse(one.__doc__ or "").params)
    return {each.arg_name: " ".join((each.description or "").split()) for each in described}


def _resolved(annotation: Any, function: Callable[..., Any]) -> Any:
    """A name that is imported only for type checking, to keep torch out, stands for a class that cannot be typed."""
    names = dict(inspect.unwrap(function).__globals__)
    while True:
        try:
            return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
        except NameError as error:
            names[error.name] = type(str(error.name), (), {})


def _typable(hint: Any) -> Any:
    """The part of a type that can be typed in a terminal, with paths as text. None if there is no such part."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        parts = [part for part in map(_typable, arguments) if part]
        if plain := [part for part in parts if not is_dataclass(part)]:
            return reduce(or_, [*plain, *([None] if NoneType in arguments else [])])
        return parts[0] if parts else None
    if origin in (dict, Mapping):
        return dict[str, Any] if arguments[1] is Any else dict[str, arguments[1]] | str  # type: ignore[valid-type]
    if arguments and origin is not Literal:
        return list[item] if (item := _typable(arguments[0])) else None  # type: ignore[valid-type]
    if hint is Path:
        return str
    return hint if origin is Literal or hint in (str, int, float, bool) or is_dataclass(hint) else None
