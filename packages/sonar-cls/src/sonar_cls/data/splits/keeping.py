"""Carrying an earlier split over to data that has grown or been corrected, so that the test set stays as it was."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from sonar_cls.data.corpora.columns import read_part
from sonar_cls.data.corpora.duplicates import content_digest
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, PARTS, Entry, Manifest
from sonar_cls.data.corpora.times import read_times
from sonar_cls.data.splits.split_files import RUN_SPLIT, check_version
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Kept:
    """What an earlier split settles.

    Attributes:
        parts: The part of each group that has one. Give these to `stratify.deal` as `fixed`, and it deals the rest.
        earlier: The earlier part of each file that had one, by its present name.
        gone: The earlier part of each file that is no longer there.
    """

    parts: dict[str, str]
    earlier: dict[str, str]
    gone: dict[str, str]

    def notes(self, now: Mapping[str, str | None]) -> list[str]:
        """Whatever makes the test set differ from the earlier one, given each file's part `now`."""
        notes = []
        if moved := sorted(name for name, part in self.earlier.items() if now[name] != part):
            notes.append(
                f"{counted(len(moved), 'file')} changed part, since files that were in different parts now belong "
                f"together: {some(moved)}. Scores may not compare with the earlier run's."
            )
        if gone := sorted(name for name, part in self.gone.items() if part == "test"):
            notes.append(f"The data no longer has {counted(len(gone), 'earlier test file')}: {some(gone)}.")
        return notes

    def summary(self, now: Mapping[str, str | None]) -> str:
        """As in "40 files kept in place, 2 added to train, 1 added to test"."""
        stayed = sum(now[name] == part for name, part in self.earlier.items())
        added = Counter(part for name, part in now.items() if name not in self.earlier)
        moved = f", {len(self.earlier) - stayed:,} moved" if stayed < len(self.earlier) else ""
        where = ", ".join(f"{added[part]:,} added to {part}" for part in PARTS if added[part])
        return f"{counted(stayed, 'file')} kept in place{moved}, {where or 'none added'}"


def keep_parts(files: Sequence[tuple[str, str]], earlier: Mapping[str, str], renamed: Mapping[str, str]) -> Kept:
    """Gives each group the part that its files had. One whose files were in several gets none, since that would leak.

    Args:
        files: Each file's name, with "/" between folders, and its group.
        earlier: The part of each file of the earlier split, by name.
        renamed: The earlier name of each file that has another now.
    """
    names, renamed = {name for name, _ in files}, {now: then for now, then in renamed.items() if then in earlier}
    had = {name: earlier[renamed.get(name, name)] for name in names if renamed.get(name, name) in earlier}
    # A name that is only alike does not outvote one that is the same.
    votes: dict[str, dict[bool, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name, group in files:
        if name in had:
            votes[group][name in renamed].add(had[name])
    parts = {group: min(found) for group, each in votes.items() if len(found := each[min(each)]) == 1}
    present = {renamed.get(name, name) for name in names}
    return Kept(parts, had, {name: part for name, part in earlier.items() if name not in present})


def _renamed(new: set[str], gone: set[str]) -> dict[str, str]:
    """The earlier name of each new one that alone shares an ending with it, the longest endings first."""
    renamed: dict[str, str] = {}
    for steps in range(max((name.count("/") + 1 for name in gone), default=0), 0, -1):
        before = _by_ending(gone - set(renamed.values()), steps)
        for ending, names in _by_ending(new - renamed.keys(), steps).items():
            if len(names) == 1 and len(before.get(ending, ())) == 1:
                renamed[names[0]] = before[ending][0]
    return renamed


def _by_ending(names: Iterable[str], steps: int) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in names:
        found["/".join((name.rpartition(".")[0] or name).casefold().split("/")[-steps:])].append(name)
    return found


class EarlierSplit:
    """A run's split.csv, as it bears on a manifest."""

    def __init__(self, source: str | Path) -> None:
        path = Path(source).expanduser()
        self.path = path = path / RUN_SPLIT if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"split.keep: {path} does not exist. Give an earlier run's folder, or its {RUN_SPLIT}.")
        table = read_table(path, ["name", "split"], max_rows=MAX_ENTRIES)
        if not table.rows:
            raise InputError(f"{path} has a header but no rows.")
        self._stretches: dict[str, list[tuple[float, float | None, str]]] = defaultdict(list)
        self._group_parts: dict[str, set[str]] = defaultdict(set)
        self._contents = {row["name"]: row.get("content") for row in table.rows}
        self._first_labels: dict[tuple[str, float], str | None] = {}
        spans = read_times(path, table.rows, table.lines).spans
        for row, line, span in zip(table.rows, table.lines, spans, strict=True):
            check_version(row.get("format_version", "").strip(), where := f"{path}, line {line}")
            if part := read_part(row["split"], where):
                self._stretches[row["name"]].append((*span, part))
                self._first_labels[row["name"], span[0]] = row.get("first_label") or row.get("label")
                self._group_parts[row.get("vessel", "").casefold()].add(part)
        for stretches in self._stretches.values():
            stretches.sort(key=lambda stretch: stretch[0])
        self._divided = {name for name, each in self._stretches.items() if len({part for *_, part in each}) > 1}

    def shares_files_with(self, manifest: Manifest) -> bool:
        return bool(self.kept(manifest, [""] * len(manifest.entries), by_group=False)[1].earlier)

    def kept(self, manifest: Manifest, groups: Sequence[str], by_group: bool) -> tuple[list[str], Kept]:
        """The name by which each entry is known to `Kept`, and what is kept of `groups`, one for each entry."""
        renamed = self._earlier_names(manifest)
        names = [self._known_as(entry, renamed.get(entry.name, entry.name)) for entry in manifest.entries]
        earlier = {
            _piece(name, start) if name in self._divided else name: part
            for name, stretches in self._stretches.items()
            for start, _, part in stretches
        }
        kept = keep_parts(list(zip(names, groups, strict=True)), earlier, renamed)
        if by_group:
            # A vessel stays where it was even if all of its files have been replaced.
            settled = {group for name, group in zip(names, groups, strict=True) if name in kept.earlier}
            for entry, group in zip(manifest.entries, groups, strict=True):
                if (
                    entry.vessel
                    and group not in settled
                    and len(had := self._group_parts[entry.vessel.casefold()]) == 1
                ):
                    kept.parts.setdefault(group, min(had))
        return names, kept

    def first_labelled(self, manifest: Manifest) -> tuple[Entry, ...]:
        """The entries, each with the class that it had when it was first split, if that is still a class."""
        renamed = self._earlier_names(manifest)
        labels = (self._first_labels.get((renamed.get(e.name, e.name), e.start)) for e in manifest.entries)
        return tuple(
            replace(entry, label=label) if label and label in manifest.classes else entry
            for entry, label in zip(manifest.entries, labels, strict=True)
        )

    def _earlier_names(self, manifest: Manifest) -> dict[str, str]:
        """Of the files that had another: by their samples or, failing that, by the end of their names."""
        now = {entry.name: content_digest(entry.path) for entry in manifest.entries}
        named = {content: name for name, content in self._contents.items() if content}
        renamed = {
            name: named[each] for name, each in now.items() if each in named and self._contents.get(name) != each
        }
        new, gone = now.keys() - self._stretches.keys(), self._stretches.keys() - now.keys()
        return _renamed(new - renamed.keys(), gone - set(renamed.values())) | renamed

    def _known_as(self, entry: Entry, earlier_name: str) -> str:
        """Where one file was in several parts, a stretch is the earlier one that it overlaps most."""
        if earlier_name not in self._divided:
            return entry.name
        stretches, (start, end) = self._stretches[earlier_name], entry.span
        after = bisect_right(stretches, start, key=lambda stretch: stretch[0])
        near = stretches[max(after - 1, 0) : after + 1]
        shared, first = max((min(end, last or end) - max(start, first), -first) for first, last, _ in near)
        return _piece(earlier_name, -first) if shared > 0 else _piece(entry.name, start)


def _piece(name: str, start: float) -> str:
    return f"{name} (from {start:.6f} s)"
