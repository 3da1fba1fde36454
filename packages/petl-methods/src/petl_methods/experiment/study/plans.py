"""A study's YAML file: the methods to compare, the settings to sweep for each, and the seeds."""

import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from petl_methods.errors import InputError
from petl_methods.experiment.settings import flatten, read_yaml

MAX_CANDIDATES = 1000


@dataclass(frozen=True)
class Candidate:
    """One point of a method's sweep: `swept` is what varies, `settings` all that the method sets."""

    swept: dict[str, Any]
    settings: dict[str, Any]
    folder: Path

    def __str__(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.swept.items())


@dataclass(frozen=True)
class StudyPlan:
    """`settings` are common to all methods. `extra` holds the top-level keys that the task package reads itself."""

    title: str
    note: str
    seeds: tuple[int, ...]
    settings: dict[str, Any]
    methods: dict[str, tuple[Candidate, ...]]
    baseline: str
    extra: dict[str, Any]


def find_plan(name: str, shipped: Path) -> Path:
    """A YAML file, or the name of one in the package's folder `shipped`."""
    for path in (Path(name), shipped / f"{name}.yaml"):
        if path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in shipped.glob("*.yaml")))
    raise InputError(f"{name} is neither a file nor one of the shipped studies: {names}.")


def read_plan(path: Path, extra_keys: Collection[str] = ()) -> StudyPlan:
    content = {key: value for key, value in read_yaml(path).items() if value is not None}
    known = ("title", "note", "seeds", "settings", "methods", "baseline", *extra_keys)
    if unknown := [key for key in content if key not in known]:
        raise InputError(f'{path}: "{unknown[0]}" is none of {", ".join(known)}. Shared settings go under "settings".')
    seeds = content.get("seeds", [0, 1, 2])
    if not (isinstance(seeds, list) and seeds and all(type(seed) is int for seed in seeds)):
        raise InputError(f"{path}: seeds should be a list of whole numbers, such as [0, 1, 2].")
    if not (listed := _mapping(content.get("methods"), f"{path}: methods")):
        raise InputError(f"{path} lists no methods.")
    methods = {name: _candidates(name, settings, f"{path}: {name}") for name, settings in listed.items()}
    folders = Counter(candidate.folder for candidates in methods.values() for candidate in candidates)
    if clashes := [folder for folder, count in folders.items() if count > 1]:
        raise InputError(f"{path}: two methods or swept values would share the folder {clashes[0]}. Rename one.")
    baseline = str(content.get("baseline", next(iter(methods))))
    if baseline not in methods:
        raise InputError(f'{path}: the baseline "{baseline}" is none of the methods: {", ".join(methods)}.')
    return StudyPlan(
        title=str(content.get("title", path.stem)),
        note=str(content.get("note", "")),
        seeds=tuple(dict.fromkeys(seeds)),
        settings=flatten(_mapping(content.get("settings"), f"{path}: settings")),
        methods=methods,
        baseline=baseline,
        extra={key: content[key] for key in extra_keys if key in content},
    )


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{where} should hold `name: value` pairs, not {value!r}.")
    return {str(key): item for key, item in (value or {}).items()}


def _candidates(name: str, given: Any, where: str) -> tuple[Candidate, ...]:
    fixed = _mapping(given, where)
    sweep = flatten(_mapping(fixed.pop("sweep", None), f"{where}: sweep"))
    for key, values in sweep.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{where}: sweep.{key} should be a list of values to try.")
    points = list(itertools.islice(itertools.product(*sweep.values()), MAX_CANDIDATES + 1))
    if len(points) > MAX_CANDIDATES:
        raise InputError(f"{where}: the sweep has over {MAX_CANDIDATES:,} combinations. List fewer values.")
    swept = [dict(zip(sweep, point, strict=True)) for point in points]
    return tuple(
        Candidate(
            each, flatten(fixed) | each, Path(folder_name(name), *(folder_name(f"{k}={v}") for k, v in each.items()))
        )
        for each in swept
    )


def folder_name(text: str) -> str:
    """A name that is safe, and distinct, on any file system."""
    return re.sub(r"[^\w.=+]+", "-", text.lower()).strip("-.")[:120] or "unnamed"
