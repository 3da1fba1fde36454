"""Runs the command that was typed, with messages on standard error and failures as one line."""

import io
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from types import MappingProxyType
from typing import Any, NoReturn

from petl_methods.errors import InputError
from petl_methods.experiment.commands.arguments import as_yaml, call, parse
from petl_methods.experiment.commands.command import REQUIRED, Command
from petl_methods.experiment.commands.help import command_help, overview, with_flags
from petl_methods.experiment.files.encoding import table_encoding
from petl_methods.experiment.files.runs import is_first_process
from petl_methods.experiment.settings import SettingError, one_line

_PACKAGES = ("aac_caption", "audiofeat", "histlayer", "petl_methods", "sonar_cls")


def run_commands(
    prog: str,
    description: str,
    commands: Mapping[str, Command | Callable[..., Any]],
    argv: Sequence[str] | None = None,
    errors: Mapping[type[Exception], str] = MappingProxyType({}),
) -> None:
    """Runs the command that `argv` names. `InputError`, `OSError` and `errors` end it with one line and status 1.

    `errors` has a sentence to add for each kind, since a library cannot name the flag that would help.
    """
    records = {name: each if isinstance(each, Command) else Command(each) for name, each in commands.items()}
    name, *words = (sys.argv[1:] if argv is None else argv) or [""]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    if name in ("", "-h", "--help", "--version"):
        print(f"{prog} {version(prog)}" if name == "--version" else overview(prog, description, records))
        sys.exit(0 if name else 2)
    if name not in records:
        _fail(f'there is no command "{name}". Choose from: {", ".join(records)}.', status=2)
    command = records[name]
    expected: tuple[type[Exception], ...] = (InputError, *errors)
    try:
        _run(f"{prog} {name}", command, words)
    except expected as error:
        _fail(f"{with_flags(str(error), command)} {errors.get(type(error), '')}".rstrip())
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else one_line(error))
    except KeyboardInterrupt as interrupt:
        _fail(str(interrupt) or "interrupted.", status=130)


def _run(prog: str, command: Command, words: list[str]) -> None:
    switches = {word.replace("_", "-") for word in words}
    if switches & {"-h", "--help", "--help-all"}:
        print(command_help(prog, command, everything="--help-all" in switches))
        sys.exit(0)
    try:
        arguments = parse(command, [word for word in words if word.replace("_", "-") != "--print-config"])
    except SettingError as error:
        sets = "set" in command.options and "no option" in str(error)
        _fail(f"{error} ({'options of train take the prefix --set., as in --set.epochs; ' * sets}see {prog} --help)", 2)
    if "--print-config" in switches:
        print(as_yaml(command, arguments), end="")
        sys.exit(0)
    for each in command.options.values():
        if arguments[each.parameter] is REQUIRED:
            _fail(f"{each.name.upper() if each.is_positional else '--' + each.name} is required (see {prog} --help)", 2)
    hardware = getattr(arguments.get("settings"), "hardware", None)
    reports = hardware is None or is_first_process(hardware)
    start_logging(logging.INFO if reports else logging.ERROR, lambda message: with_flags(message, command))
    with table_encoding(arguments.get("encoding")):
        for name, default in command.defaults.items():
            if callable(default) and arguments[name] is None:
                arguments[name] = call(default, arguments)
        result = call(command.target, arguments | {"progress": True})
        if reports and command.show:
            call(command.show, arguments, result)
        elif reports and result is not None:
            print(result)


class _Messages(logging.StreamHandler[Any]):
    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self._reword = reword
        self._warned: set[str] = set()

    def format(self, record: logging.LogRecord) -> str:
        return "warning: " * (record.levelno >= logging.WARNING) + self._reword(record.getMessage())

    def emit(self, record: logging.LogRecord) -> None:
        # A file that is read twice would otherwise be warned of twice.
        if record.getMessage() not in self._warned:
            super().emit(record)
        if record.levelno >= logging.WARNING:
            self._warned.add(record.getMessage())


def start_logging(level: int = logging.INFO, reword: Callable[[str], str] = str) -> None:
    """Sends our packages' messages to standard error."""
    handler = _Messages(reword)
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers = [handler]
        logger.setLevel(level)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
