"""What `--help` and `--help_all` print."""

import re
import shutil
import textwrap
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from petl_methods.experiment.commands.command import REQUIRED, Command, Option

_CONFIG = {
    "--config FILE": "A YAML file of these options. Flags override it.",
    "--print_config": "Print every option's value as such a file, and stop.",
}
_INDENT = 26


def overview(prog: str, description: str, commands: Mapping[str, Command]) -> str:
    rows = _columns({name: command.summary for name, command in commands.items()}, 12)
    return f"usage: {prog} COMMAND [--help] ... | --version\n\n{description}\n\n{rows}"


def command_help(prog: str, command: Command, everything: bool) -> str:
    """Without `everything`, only the positional arguments and the main options."""
    options = command.options.values()
    first = [each for each in options if each.is_positional]
    main = [command.options[name] for name in command.main] or [each for each in options if each not in first]
    rest = [each for each in options if each not in first and each not in main]
    usage = [_spelling(each) for each in (*first, *main) if each.is_positional or each.default is REQUIRED]
    rows = {_spelling(each): _meaning(each) for each in (*first, *main, *rest * everything)}
    rows |= _CONFIG if everything or not rest else {"--help_all": f"Show the other {len(rest) + len(_CONFIG)} options."}
    text = _columns({name: with_flags(meaning, command) for name, meaning in rows.items()}, _INDENT)
    return f"usage: {' '.join([prog, *usage])} [options]\n\n{with_flags(command.summary, command)}\n\n{text}"


def with_flags(message: str, command: Command) -> str:
    """A library names a setting in backticks, and the terminal shows it as the command's flag."""

    def flag(match: re.Match[str]) -> str:
        option = command.options.get(command.flags.get(match[1], match[1]))
        return f"--{option.name}" if option and not option.is_positional else match[0]

    return re.sub(r"`([\w.]+)`", flag, message)


def _spelling(option: Option) -> str:
    if option.is_positional:
        word = option.name.upper() + "..." * option.is_list
        return word if option.default is REQUIRED else f"[{word}]"
    kinds = (option.hint, *get_args(option.hint))
    if dict[str, Any] in kinds:
        return f"--{option.name}.NAME VALUE"
    words = [str(word) for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    words += ["true|false"] * (bool in kinds and option.default is not False) + ["N"] * (int in kinds or float in kinds)
    return f"--{option.name} {'|'.join(words) or ('' if bool in kinds else '...')}".rstrip()


def _meaning(option: Option) -> str:
    default = str(option.default).lower() if option.default is True else option.default
    is_worth_saying = default is not REQUIRED and default is not False and default not in (None, "", ())
    return option.help + f" [{default}]" * is_worth_saying


def _columns(rows: Mapping[str, str], indent: int) -> str:
    width, margin = min(max(shutil.get_terminal_size((120, 24)).columns, 60), 120), " " * indent
    lines = []
    for name, text in rows.items():
        wrapped = textwrap.fill(text, width, initial_indent=margin, subsequent_indent=margin)
        fits = len(name) + 4 <= indent
        lines.append(f"  {name:<{indent - 2}}{wrapped[indent:]}" if fits else f"  {name}\n{wrapped}")
    return "\n".join(line.rstrip() for line in lines)
