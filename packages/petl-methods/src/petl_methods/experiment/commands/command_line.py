"""Sub-commands from typed, documented functions, with YAML configs, presets and one-line errors.

A function's positional parameters (`*paths` too) are positional arguments and its keyword-only ones are options.
The fields of a dataclass parameter named `settings` become options of their own, with `--preset` if it has `PRESETS`.
A library's message names a setting in backticks, and the terminal shows that as the command's flag.
"""

import argparse
import inspect
import io
import logging
import re
import sys
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

import docstring_parser
import yaml
from jsonargparse import ArgumentError, ArgumentParser

from petl_methods.errors import InputError
from petl_methods.experiment.files.encoding import table_encoding
from petl_methods.experiment.files.runs import is_first_process
from petl_methods.experiment.settings import check_shapes, one_line, plain_sentence, preset_values, read_yaml

Command = Callable[..., Any]
_PACKAGES = ("aac_caption", "audiofeat", "histlayer", "petl_methods", "sonar_cls")


def run_commands(
    prog: str,
    description: str,
    commands: Mapping[str, Command],
    argv: Sequence[str] | None = None,
    errors: Mapping[type[Exception], str] = MappingProxyType({}),
) -> None:
    """Runs the command that `argv` names. `InputError`, `OSError` and `errors` end it with one line and status 1.

    `errors` has a sentence to add for each kind, since a library cannot name the flag that would help.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or arguments[0] not in commands:
        _overview(prog, description, commands, arguments)
    command = commands[arguments[0]]
    parser = command_parser(f"{prog} {arguments[0]}", command)
    flags = {*parser.get_defaults().keys(), *_hints(command)} - _positionals(command)
    start_logging(flags=flags)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    expected: tuple[type[Exception], ...] = (InputError, *errors)
    try:
        _run(parser, command, arguments[1:], flags)
    except ArgumentError as error:
        sets = "set" in flags and "nrecognized" in str(error)
        hint = "options of train take the prefix --set., as in --set.epochs; " * sets
        _fail(f"{plain_sentence(error, _hints(command))} ({hint}see {parser.prog} --help)", status=2)
    except expected as error:
        _fail(f"{_with_flags(str(error), flags)} {errors.get(type(error), '')}".rstrip())
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else one_line(error))
    except KeyboardInterrupt as interrupt:
        _fail(str(interrupt) or "interrupted.", status=130)


def _hints(command: Command) -> dict[str, Any]:
    """The type of each of the command's arguments and options."""
    hints = {name: hint for name, hint in typing.get_type_hints(command).items() if name != "return"}
    settings = typing.get_type_hints(hints.pop("settings")) if "settings" in hints else {}
    return {"encoding": str | None} | settings | hints


def _positionals(command: Command) -> set[str]:
    return {name for name, each in inspect.signature(command).parameters.items() if each.kind is not each.KEYWORD_ONLY}


def _with_flags(message: str, flags: Collection[str]) -> str:
    return re.sub(r"`([\w.]+)`", lambda name: f"--{name[1]}" if name[1] in flags else name[0], message)


class _Formatter(logging.Formatter):
    def __init__(self, flags: Collection[str]) -> None:
        super().__init__()
        self._flags = flags

    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + _with_flags(
            record.getMessage(), self._flags
        )


class _OnceEach(logging.Filter):
    """A file that is read twice would otherwise be warned of twice."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._warned
        if record.levelno >= logging.WARNING:
            self._warned.add(record.getMessage())
        return is_new


def start_logging(level: int = logging.INFO, flags: Collection[str] = ()) -> None:
    """Sends our packages' messages to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(flags))
    handler.addFilter(_OnceEach())
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers = [handler]
        logger.setLevel(level)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _overview(prog: str, description: str, commands: Mapping[str, Command], arguments: list[str]) -> NoReturn:
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(prog, version(prog))
        sys.exit(0)
    if arguments and arguments[0] not in ("-h", "--help"):
        _fail(f'there is no command "{arguments[0]}". Choose from: {", ".join(commands)}.', status=2)
    print(f"usage: {prog} COMMAND [--help] ... | --version\n\n{description}\n")
    for name, command in commands.items():
        print(f"  {name:<10}{docstring_parser.parse(command.__doc__ or '').short_description}")
    sys.exit(0 if arguments else 2)


def _run(parser: ArgumentParser, command: Command, arguments: list[str], flags: Collection[str]) -> None:
    settings_class = typing.get_type_hints(command).get("settings")
    arguments = list(_with_configs_read(_respell(arguments, parser), _hints(command)))
    if settings_class is not None and hasattr(settings_class, "PRESETS"):
        # The preset lies under the config file and the flags, so it has to be known before they are applied.
        quiet = [argument for argument in arguments if not argument.startswith("--print_config")]
        if (preset := parser.parse_args(quiet).preset) is not None:
            parser.set_defaults(preset_values(settings_class, preset))
        if quiet != arguments:
            _default_to_implied(parser, settings_class, _values(parser, quiet))
    values = _values(parser, arguments)
    encoding = values.pop("encoding")
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += values.pop(name)
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(values.pop(name, parameter.default))
        elif name != "settings":
            keywords[name] = values.pop(name)
    if settings_class is not None:
        keywords["settings"] = settings_class(**values)
    if (hardware := values.get("hardware")) and not is_first_process(hardware):
        start_logging(logging.ERROR, flags)
    with table_encoding(encoding):
        command(*positional, **keywords)


def _values(parser: ArgumentParser, arguments: list[str]) -> dict[str, Any]:
    values = dict(parser.instantiate(parser.parse_args(arguments)).items(branches=True))
    return {key: value for key, value in values.items() if "." not in key and key not in ("config", "preset")}


def _default_to_implied(parser: ArgumentParser, settings_class: type, values: Mapping[str, Any]) -> None:
    """One setting may change another's default, and a printed config must give the run that its flags would."""
    given = {field.name: values[field.name] for field in fields(settings_class) if field.name in values}
    settings = settings_class(**given)
    parser.set_defaults({name: getattr(settings, name) for name, value in given.items() if isinstance(value, str)})


def command_parser(prog: str, command: Command) -> ArgumentParser:
    docstring = docstring_parser.parse(command.__doc__ or "")
    helps = {parameter.arg_name: parameter.description for parameter in docstring.params}
    parser = ArgumentParser(prog=prog, description=docstring.description, exit_on_error=False)
    parser.add_argument("--config", action="config", help="A YAML file of these options. Later flags override it.")
    hints = typing.get_type_hints(command)
    for name, parameter in inspect.signature(command).parameters.items():
        hint, text = hints[name], helps.get(name)
        required = parameter.default is parameter.empty
        if name == "settings":
            if hasattr(hint, "PRESETS"):
                parser.add_argument("--preset", type=str | None, help=f"Start from one of: {', '.join(hint.PRESETS)}.")
            parser.add_class_arguments(hint)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            parser.add_argument(name, type=hint, nargs="+", help=text)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            extra: dict[str, Any] = {"required": True} if required else {"default": parameter.default}
            parser.add_argument(f"--{name}", type=hint, help=text, **extra)
        else:
            # Any other default would replace the value that a config file gave.
            extra = {} if required else {"nargs": "?", "default": argparse.SUPPRESS}
            parser.add_argument(name, type=hint, help=text, **extra)
    text = "The encoding of tables that are not in Unicode, such as cp1251. By default Windows-1252."
    parser.add_argument("--encoding", type=str | None, help=text)
    return parser


def _with_configs_read(arguments: list[str], hints: Mapping[str, Any]) -> Iterator[str]:
    """Hands jsonargparse each config's content, since it would read the file in the locale's encoding."""
    remaining = iter(arguments)
    for argument in remaining:
        name, _, value = argument.partition("=")
        if name == "--config" and (path := value or next(remaining, None)):
            check_shapes(hints, config := read_yaml(Path(path)))
            argument = f"--config={yaml.safe_dump(config, default_flow_style=True)}"
        yield argument


def _respell(arguments: list[str], parser: ArgumentParser) -> list[str]:
    """Lets `--batch-size` stand for `--batch_size`, and a bare `--json` for `--json true`."""
    switches = {f"--{key}" for key, value in parser.get_defaults().items() if isinstance(value, bool)}
    respelt = []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            argument = f"--{name.replace('-', '_')}{equals}{value}"
            if argument in switches and following.lower() not in ("true", "false", "yes", "no"):
                argument += "=true"
        respelt.append(argument)
    return respelt
