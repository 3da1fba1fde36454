"""Whatever is on both sides of a split."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sonar_cls.data.corpora.duplicates import identical_files, overlapping_stretches
from sonar_cls.data.corpora.manifest import PARTS, Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.wording import counted, some

_NOUNS = {
    "recording": "recording",
    "identical": "duplicated file",
    "overlap": "twice-listed stretch",
}


@dataclass(frozen=True)
class Leak:
    """One thing that is in more than one part.

    Attributes:
        kind: "recording", "identical" (files with the same samples), "overlap" (stretches of one file), or the word for
            the corpus's groups, such as "vessel".
        name: The recording, the group, or the first of the files.
        members: By part, the group's recordings, or else the files.
    """

    kind: str
    name: str
    members: dict[str, tuple[str, ...]]

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.members)

    @property
    def is_of_group(self) -> bool:
        return self.kind not in _NOUNS


def find_leaks(manifest: Manifest, split: Split) -> tuple[Leak, ...]:
    """Every recording, group, set of identical files and overlap that crosses parts."""
    entries, noun = manifest.entries, manifest.group_noun
    candidates: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        candidates["recording", entry.recording].append(index)
        if entry.vessel is not None:
            candidates[noun, entry.vessel].append(index)
    for indices in identical_files(manifest):
        candidates["identical", min(entries[index].name for index in indices)] = indices
    for first, second in overlapping_stretches(manifest, split.parts):
        if entries[first].recording != entries[second].recording:
            candidates["overlap", entries[first].title] += [first, second]

    leaks = []
    for (kind, name), indices in candidates.items():
        if len({split.parts[index] for index in indices} - {None}) > 1:
            members = defaultdict(set)
            for index in indices:
                members[split.parts[index]].add(entries[index].recording if kind == noun else entries[index].title)
            leaks.append(Leak(kind, name, {part: tuple(sorted(members[part])) for part in PARTS if part in members}))
    order = ["recording", noun, "identical", "overlap"]
    return tuple(sorted(leaks, key=lambda leak: (order.index(leak.kind), leak.name)))


def recordings_of_trained_groups(leaks: Iterable[Leak], part: str = "test") -> set[str]:
    """The recordings of a part whose group is in training too."""
    shared = (leak for leak in leaks if leak.is_of_group and "train" in leak.members)
    return {recording for leak in shared for recording in leak.members.get(part, ())}


def describe(leaks: Iterable[Leak], examples: int = 3) -> list[str]:
    """One warning for each kind of leak found, naming up to `examples` of them."""
    by_kind = defaultdict(list)
    for leak in leaks:
        by_kind[leak.kind].append(leak)
    warnings = []
    for kind, found in by_kind.items():
        names = some((leak.name for leak in found), examples)
        warning = (
            f"{counted(len(found), _NOUNS.get(kind, kind))} {'is' if len(found) == 1 else 'are'} in more than one part"
        )
        warning += f" of the split ({names}), so scores are likely to be optimistic."
        if exposed := recordings_of_trained_groups(found):
            warning += f" Training has the {kind} of {counted(len(exposed), 'test recording')}."
        warnings.append(warning)
    return warnings
