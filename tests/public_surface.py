"""What the user docs show of each package, as a line per promise. Run this file to record new ones in tests/surface.

A compatible change only adds lines: an optional parameter has a line of its own, and the required ones share one.
"""

import importlib.util
import inspect
import re
from pathlib import Path

from petl_methods.experiment.commands import Command
from petl_methods.experiment.commands.command import REQUIRED

ROOT = Path(__file__).parents[1]
RECORDS = ROOT / "tests/surface"
PACKAGES = ("histlayer", "audiofeat", "petl_methods", "sonar_cls", "aac_caption")
_INNER = {
    "audiofeat": ["testing"],
    "petl_methods": ["readouts", "experiment.files:table_encoding", "experiment.training:TaskModule,TaskData,Recipe"],
}
_PAGES = ("README.md", "docs/**/*.md", "packages/*/README.md", "packages/*/docs/*.md")
_FOR_DEVELOPERS = ("architecture.md", "releasing.md")


def shown(package):
    """The promises whose names all stand in the code of a user's page."""
    pages = (page for pattern in _PAGES for page in ROOT.glob(pattern) if page.name not in _FOR_DEVELOPERS)
    code = re.findall(r"(?s)```.*?```|`[^`]+`", "".join(page.read_text(encoding="utf-8") for page in pages))
    words = set(re.findall(r"\w+", " ".join(code)))
    return [line for line, names in offered(package).items() if words.issuperset(names)]


def recorded(package):
    path = RECORDS / f"{package}.txt"
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def offered(package):
    """Each line that could be promised, with the names in it."""
    lines = {}
    for place in (package, *(f"{package}.{inner}" for inner in _INNER.get(package, ()))):
        path, _, only = place.partition(":")
        module = importlib.import_module(path)
        for name in only.split(",") if only else module.__all__:
            value = getattr(module, name)
            lines |= of_value(f"{path}.{name}", value, [name])
            for member in _members(value) if inspect.isclass(value) else ():
                lines |= of_value(f"{path}.{name}.{member}", getattr(value, member, None), [name, member])
    if importlib.util.find_spec(f"{package}.cli"):
        for name, command in importlib.import_module(f"{package}.cli").COMMANDS.items():
            options = (command if isinstance(command, Command) else Command(command)).options.values()
            prog = f"{package.replace('_', '-')} {name}"
            lines[" ".join([prog, *(each.name.upper() for each in options if each.default is REQUIRED)])] = [name]
            lines |= {f"{prog} --{each.name}": each.name.split(".") for each in options if not each.is_positional}
    return lines


def _members(kind):
    own = [base for base in kind.__mro__ if base.__module__.partition(".")[0] in PACKAGES]
    names = (name for base in own for name in (*vars(base), *inspect.get_annotations(base)))
    return [name for name in names if not name.startswith("_") or name == "__call__"]


def of_value(path, value, names):
    is_called = inspect.isfunction(value) or inspect.ismethod(value)
    if not (is_called or (inspect.isclass(value) and not issubclass(value, Exception))):
        return {path: names}
    names = [name for name in names if name != "__call__"]
    parameters = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    required, lines = [], {}
    for position, each in enumerate(parameters):
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            required.append(each.name + "=" * (each.kind is each.KEYWORD_ONLY))
        else:
            place = f" at {position}" * (each.kind is each.POSITIONAL_OR_KEYWORD)
            lines[f"{path}: {each.name}{place}"] = [*names, each.name]
    return {f"{path}({', '.join(required)})": names} | lines


if __name__ == "__main__":
    RECORDS.mkdir(exist_ok=True)
    for package in PACKAGES:
        lines = dict.fromkeys([*recorded(package), *shown(package)])
        (RECORDS / f"{package}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
