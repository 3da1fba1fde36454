"""Files whose names show a common source."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sonar_cls.data.corpora.groups import match_in
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.name_patterns import date_patterns, stem_patterns, without_class_patterns
from sonar_cls.data.splits.splitting import Split
from sonar_cls.wording import counted, some

# Names are compared in runs of neighbours, since a sparse sample would part the cuts of one source.
_SAMPLED_RUNS, _RUN = 20, 500
_MATCHED_SHARE = 0.5
# Of the files. Fewer share a stem by accident, as random ids do.
_SHARING_SHARE = 0.1
_PURE_SHARE = 0.9


@dataclass(frozen=True)
class SharedStems:
    """A part of the files' names that test files share with others.

    Attributes:
        group_by: The pattern that takes it from a name.
        kind: "stem" or "date".
        stems: How many there are.
        example: The names of two files that share one.
        test_files: The files in the test part.
        test_files_shared: Those of them that share one with a file of the train or validation part.
        option: The arguments that split by it, quoted for a shell.
    """

    group_by: str
    kind: str
    stems: int
    example: tuple[str, str]
    test_files: int
    test_files_shared: int
    option: str

    def describe(self) -> str:
        return (
            f"The name of {self.test_files_shared:,} of {counted(self.test_files, 'test file')} has the {self.kind} of "
            f"a file used in training ({some(self.example)}). If such files have one source, scores are optimistic. "
            f"To keep each of the {self.stems:,} {self.kind}s on one side, split with: {self.option}"
        )


@dataclass(frozen=True)
class Grouping:
    """What a pattern makes of the sampled files. A cell is the files of one class in one group.

    A file that it does not match counts among the `groups`, so that a pattern is not the widest for fitting few.
    """

    pattern: str
    kind: str
    groups: int
    cells: frozenset[frozenset[int]]
    is_pure: bool
    divides_every_class: bool

    @property
    def is_telling(self) -> bool:
        """A stem that spans classes may be no more than a fold or a recorder."""
        return self.is_pure or self.kind == "date"


def find_shared_stems(manifest: Manifest, split: Split) -> SharedStems | None:
    """The likeliest source in the files' names, if the split lets it cross into the test part."""
    best = next((grouping for grouping in likeliest_groupings(manifest) if grouping.is_telling), None)
    return _crossing(manifest, split, best) if best else None


def likeliest_groupings(manifest: Manifest) -> Iterator[Grouping]:
    if manifest.corpus not in ("folders", "csv", "annotations") or manifest.synthetic:
        return  # The reader of a known corpus has taken what its names hold.
    files = list({entry.name: min(entry.labels, default="") for entry in manifest.entries}.items())
    if len(files) > _SAMPLED_RUNS * _RUN:
        files = [file for at in range(0, len(files), len(files) // _SAMPLED_RUNS) for file in files[at : at + _RUN]]
    names, labels = [name.rpartition("/")[2] for name, _ in files], [label for _, label in files]
    if 2 * len(set(zip(names, labels, strict=True))) <= len(files):
        return  # The same names in every subfolder say nothing of their source.

    def tried(patterns: Iterator[str] | list[str], kind: str) -> list[Grouping]:
        found = filter(None, (_grouping(pattern, kind, names, labels) for pattern in patterns))
        return list({(each.groups, each.cells): each for each in reversed(list(found))}.values())[::-1]

    dates = tried(date_patterns(names), "date")
    stems = [each for each in tried(stem_patterns(names), "stem") if all(each.cells != day.cells for day in dates)]
    wider = sorted(tried(without_class_patterns(names), "stem"), key=lambda each: each.groups)
    # A stem that stays within a class is a source, and the widest such stem leaks least.
    pure = (each for each in dates + stems if each.is_pure)
    for grouping in sorted(pure, key=lambda each: (not each.divides_every_class, each.groups)):
        alike = (each for each in wider if each.cells == grouping.cells and each.groups < grouping.groups)
        yield from (replace(each, is_pure=True) for each in alike)
        yield grouping
    if not any(entry.vessel for entry in manifest.entries):
        yield from (each for each in dates if not each.is_pure)
        yield from sorted((each for each in stems if not each.is_pure), key=lambda each: -each.groups)


def _grouping(pattern: str, kind: str, names: list[str], labels: list[str]) -> Grouping | None:
    """None if the pattern fits few names, or only tells the classes or the files apart."""
    compiled = re.compile(pattern)
    cells: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (name, label) in enumerate(zip(names, labels, strict=True)):
        if group := match_in(compiled, name):
            cells[group.casefold(), label].append(index)
    sizes = [len(cell) for cell in cells.values()]
    sharing = [size for size in sizes if size > 1]
    if sum(sizes) < _MATCHED_SHARE * len(names) or sum(sharing) < _SHARING_SHARE * len(names) or len(sharing) < 2:
        return None
    groups_of_class = Counter(label for _, label in cells)
    if 2 * sum(count > 1 for count in groups_of_class.values()) <= len(groups_of_class):
        return None
    largest: Counter[str] = Counter()
    for (group, _), cell in cells.items():
        largest[group] = max(largest[group], len(cell))
    is_pure = largest.total() >= _PURE_SHARE * sum(sizes)
    groups, divides = len(largest) + len(names) - sum(sizes), min(groups_of_class.values()) > 1
    return Grouping(pattern, kind, groups, frozenset(map(frozenset, cells.values())), is_pure, divides)


def _crossing(manifest: Manifest, split: Split, grouping: Grouping) -> SharedStems | None:
    pattern, learnt, tested = re.compile(grouping.pattern), dict[str | None, str](), dict[str, str | None]()
    for entry, part in zip(manifest.entries, split.parts, strict=True):
        stem = (match_in(pattern, entry.name.rpartition("/")[2]) or "").casefold()
        if part == "test":
            tested[entry.name] = stem
        elif part and stem:
            learnt.setdefault(stem, entry.name)
    if not (pairs := [(name, learnt[stem]) for name, stem in tested.items() if learnt.get(stem, name) != name]):
        return None
    stems, option = (
        len({*learnt, *tested.values()} - {""}),
        f"--group_by {shlex.quote(grouping.pattern)} --split.by group",
    )
    option += " --split.file null" * (split.kind == "file")
    return SharedStems(grouping.pattern, grouping.kind, stems, pairs[0], len(tested), len(pairs), option)
