"""Files whose names show a common source that the split does not know of."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from petl_methods import InputError

from sonar_cls.data.audits.name_patterns import date_patterns, stem_patterns, without_class_patterns
from sonar_cls.data.corpora.groups import grouped_by, match_in
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split, SplitSettings, make_split
from sonar_cls.wording import counted, some

# Names are compared in runs of neighbours, since a sparse sample would part the cuts of one source.
_SAMPLED_RUNS, _RUN = 20, 500
_MATCHED_SHARE = 0.5
# Of the files. Fewer share a stem by accident, as random ids do.
_SHARING_SHARE = 0.1
_PURE_SHARE = 0.9
_SPLITS_TRIED = 4


@dataclass(frozen=True)
class SharedStems:
    """A part of the files' names that several have in common.

    Attributes:
        group_by: The pattern that takes it from a name.
        kind: "stem" or "date".
        stems: How many there are.
        example: The names of two files that share one.
        test_files: The files in the test part; None without a split.
        test_files_shared: Those of them that share one with a file of the train or validation part.
        option: The arguments that split by it, quoted for a shell; None if there are too few to split by.
    """

    group_by: str
    kind: str
    stems: int
    example: tuple[str, str]
    test_files: int | None
    test_files_shared: int | None
    option: str | None

    def describe(self) -> str:
        who = "Files share a {} in their names"
        if self.test_files:
            who = f"{self.test_files_shared:,} of {counted(self.test_files, 'test file')} "
            who += f"{'shares' if self.test_files_shared == 1 else 'share'} a {{}} with a file used in training"
        found = f"{who.format('date' if self.kind == 'date' else 'name stem')} ({some(self.example)}). "
        found += (
            "Sounds of one day are alike, so scores may be optimistic. "
            if self.kind == "date"
            else "If such files come from one recording or source, scores will be optimistic. "
        )
        if self.option is None:
            return f"{found}Its {counted(self.stems, self.kind)} are too few to split by; add recordings of others."
        return f"{found}To keep each of the {self.stems:,} {self.kind}s on one side, add: {self.option}"


@dataclass(frozen=True)
class _Grouping:
    """What a pattern makes of the sampled files. A cell is the files of one class in one group."""

    pattern: str
    kind: str
    groups: int
    cells: frozenset[frozenset[int]]
    is_pure: bool


def find_shared_stems(manifest: Manifest, split: Split | None, settings: SplitSettings) -> SharedStems | None:
    """The likeliest source in the files' names, if the split lets it cross into the test part."""
    if manifest.corpus not in ("folders", "csv") or manifest.synthetic:
        return None  # The reader of a known corpus has taken what its names hold.
    groupings = list(_likeliest_first(manifest))
    for grouping in groupings[:_SPLITS_TRIED]:
        if option := _checked_option(manifest, grouping.pattern, settings):
            return _crossing(manifest, split, grouping, option)
    telling = (grouping for grouping in groupings if grouping.is_pure or grouping.kind == "date")
    return _crossing(manifest, split, best, None) if (best := next(telling, None)) else None


def _likeliest_first(manifest: Manifest) -> Iterator[_Grouping]:
    files = list({entry.name: entry.label for entry in manifest.entries}.items())
    if len(files) > _SAMPLED_RUNS * _RUN:
        files = [file for at in range(0, len(files), len(files) // _SAMPLED_RUNS) for file in files[at : at + _RUN]]
    names, labels = [name.rpartition("/")[2] for name, _ in files], [label for _, label in files]
    if 2 * len(set(zip(names, labels, strict=True))) <= len(files):
        return  # The same names in every subfolder say nothing of their source.

    def tried(patterns: Iterator[str] | list[str], kind: str) -> list[_Grouping]:
        found = filter(None, (_grouping(pattern, kind, names, labels) for pattern in patterns))
        return list({(each.groups, each.cells): each for each in reversed(list(found))}.values())[::-1]

    dates = tried(date_patterns(names), "date")
    stems = [each for each in tried(stem_patterns(names), "stem") if all(each.cells != day.cells for day in dates)]
    wider = sorted(tried(without_class_patterns(names), "stem"), key=lambda each: each.groups)
    # A stem that stays within a class is a source, and the widest such stem leaks least.
    for grouping in sorted((each for each in dates + stems if each.is_pure), key=lambda each: each.groups):
        yield from (each for each in wider if each.cells == grouping.cells and each.groups < grouping.groups)
        yield grouping
    # One that spans classes may be a fold or a recorder, so it is offered only where no group is known.
    if not any(entry.vessel for entry in manifest.entries):
        yield from (each for each in dates if not each.is_pure)
        yield from sorted((each for each in stems if not each.is_pure), key=lambda each: -each.groups)


def _grouping(pattern: str, kind: str, names: list[str], labels: list[str]) -> _Grouping | None:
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
    return _Grouping(pattern, kind, len(largest), frozenset(map(frozenset, cells.values())), is_pure)


def _checked_option(manifest: Manifest, pattern: str, settings: SplitSettings) -> str | None:
    grouped = grouped_by(manifest, re.compile(pattern))
    vars(grouped)["identical"] = manifest.identical  # The same files, which need not be opened again.
    try:
        make_split(grouped, replace(settings, by="group", file=None, keep=None))
    except InputError:
        return None
    has_own = any(entry.split for entry in manifest.entries)
    option = f"--group_by {shlex.quote(pattern)}"
    option += " --split.by group" if has_own or settings.by == "recording" else ""
    return option + (" --split.file null" if settings.file is not None else "")


def _crossing(manifest: Manifest, split: Split | None, grouping: _Grouping, option: str | None) -> SharedStems | None:
    pattern = re.compile(grouping.pattern)
    parts = split.parts if split else [None] * len(manifest.entries)
    members: dict[str, dict[str, set[str | None]]] = defaultdict(lambda: defaultdict(set))
    for entry, part in zip(manifest.entries, parts, strict=True):
        if stem := match_in(pattern, entry.name.rpartition("/")[2]):
            members[stem.casefold()][entry.name].add(part)
    pairs = []
    for files in members.values():
        others = [name for name, its in files.items() if not split or its & {"train", "validation"}][:2]
        for name, its in files.items():
            if (not split or "test" in its) and (other := next((o for o in others if o != name), None)):
                pairs.append((name, other))
    if not pairs:
        return None
    tested = len({entry.name for entry, part in zip(manifest.entries, parts, strict=True) if part == "test"})
    files_tested, shared = (tested, len(pairs)) if split else (None, None)
    return SharedStems(grouping.pattern, grouping.kind, len(members), pairs[0], files_tested, shared, option)
