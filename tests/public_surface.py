"""What each package offers, as a line per promise. Run this file to record new ones in tests/surface.

A compatible change only adds lines: an optional parameter has a line of its own, and the required ones share one.
"""

import abc
import dataclasses
import importlib
import inspect
import itertools
import re
import typing
from pathlib import Path

import docstring_parser
from aac_caption import cli as caption_cli
from aac_caption.metrics import METRICS
from histlayer.binning import BINNINGS
from petl_methods.experiment.commands.command_line import command_parser
from petl_methods.grammar import named_methods
from sonar_cls import cli as sonar_cli

RECORDS = Path(__file__).with_name("surface")
PACKAGES = ("histlayer", "audiofeat", "petl_methods", "sonar_cls", "aac_caption")
_COMMANDS = {"sonar_cls": sonar_cli.COMMANDS, "aac_caption": caption_cli.COMMANDS}
_PROTOCOLS = ("__call__", "__getitem__", "__iter__", "__len__")
# The packages make these and callers only use them, so their constructors are no promise.
_RETURNED = {
    *("Excerpt", "Export", "Hit", "Pruning", "Ridge", "StoreEntry", "StoreListing", "Survey", "TimedEmbeddings"),
    *("ScoredCaption", "TimedCaption", "Vectors"),
    *("AudioInfo", "Backbone", "Embeddings", "Encoder", "Features"),
    *("Plan", "Summary", "Scores", "StudyOutcome", "Timeline"),
    *("Candidate", "Difference", "History", "StudyPlan"),
}
_Parameter = inspect.Parameter


def offered(package):
    module = importlib.import_module(package)
    lines = [*_of_module(package, module), *_of_commands(package), *_named_choices(package, module)]
    if package == "petl_methods":
        for name in ("petl_methods.experiment", "petl_methods.readouts"):
            lines += _of_module(name, importlib.import_module(name))
    return list(dict.fromkeys(lines))


def recorded(package):
    path = RECORDS / f"{package}.txt"
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def _of_module(path, module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from _of_module(f"{path}.{name}", value)
        elif not callable(value) or typing.get_origin(value):
            yield f"{path}.{name}"
        else:
            yield from (of_class if inspect.isclass(value) else of_callable)(f"{path}.{name}", value)


def of_callable(path, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    stars = {_Parameter.VAR_POSITIONAL: "*", _Parameter.VAR_KEYWORD: "**"}
    required, optional = [], []
    for position, each in enumerate(parameters):
        if each.kind in stars:
            optional.append(stars[each.kind] + each.name)
        elif each.default is each.empty:
            required.append(each.name + "=" * (each.kind is each.KEYWORD_ONLY))
        else:
            place = "" if each.kind is each.KEYWORD_ONLY else f" at {position}"
            optional.append(f"{each.name}={_shown(each.default)}{place}")
        optional += [f"{each.name} may be {choice}" for choice in _choices(each.annotation)]
    yield f"{path}({', '.join(required)})"
    yield from (f"{path}: {text}" for text in optional)


def of_class(path, kind):
    def is_private(base):
        package = base.__module__.partition(".")[0]
        return package in PACKAGES and base.__name__ not in importlib.import_module(package).__all__

    own = [kind, *itertools.takewhile(is_private, kind.__mro__[1:])]
    parent = kind.__mro__[len(own)]
    yield path if parent in (object, abc.ABC) else f"{path} is a {parent.__name__}"
    if issubclass(kind, ValueError):
        yield f"{path} is a ValueError"
    is_built = kind.__name__ not in _RETURNED and not issubclass(kind, Exception)
    if is_built:
        yield from of_callable(path, kind)
    arguments = inspect.signature(kind).parameters if is_built and dataclasses.is_dataclass(kind) else ()

    members = {}
    for base in reversed(own):
        described = docstring_parser.parse(base.__doc__ or "").params
        attributes = [each.arg_name for each in described if each.args[0] == "attribute"]
        source = inspect.getsource(base)
        members |= dict.fromkeys(name for name in attributes if re.search(rf"\bself\.{name}\b[^=\n(]* = ", source))
        members |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    for name, member in members.items():
        if name in arguments or (name.startswith("_") and name not in _PROTOCOLS):
            continue
        if parent.__module__.startswith("lightning") and hasattr(parent, name):  # Its hooks are Lightning's to promise.
            continue
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            yield from of_callable(f"{path}.{name}", getattr(kind, name))
        else:
            yield f"{path}.{name}"


def _shown(default):
    return "..." if dataclasses.is_dataclass(default) or repr(default).startswith("<") else repr(default)


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [choice for inner in typing.get_args(annotation) for choice in _choices(inner)]


def _of_commands(package):
    for name, command in _COMMANDS.get(package, {}).items():
        prog = f"{package.replace('_', '-')} {name}"
        parser = command_parser(prog, command)
        usage = [
            f"{action.dest.upper()}{action.nargs or ''}" if not action.option_strings else action.option_strings[0]
            for action in parser._actions
            if not action.option_strings or action.required
        ]
        yield " ".join([prog, *usage])
        for key, default in parser.get_defaults().items():
            if f"--{key}" in parser._option_string_actions:
                yield f"{prog} --{key}={default!r}"


def _named_choices(package, module):
    named = {"histlayer": {"binning": BINNINGS}, "petl_methods": {"method": named_methods()}}.get(package, {})
    if package == "aac_caption":
        named = {"metric": METRICS, "adapt preset": module.AdaptSettings.PRESETS}
    if package in _COMMANDS:
        studies = sorted(path.stem for path in Path(module.__file__).parent.glob("study/plans/*.yaml"))
        named |= {"train preset": module.TrainSettings.PRESETS, "study": studies}
    return [f"{kind} {name}" for kind, names in named.items() for name in names]


if __name__ == "__main__":
    RECORDS.mkdir(exist_ok=True)
    for package in PACKAGES:
        lines = dict.fromkeys([*recorded(package), *offered(package)])
        (RECORDS / f"{package}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
