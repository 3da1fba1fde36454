"""Whatever is heard on both sides of a split."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sonar_cls.corpora.duplicates import overlapping_stretches
from sonar_cls.corpora.manifest import PARTS, Manifest
from sonar_cls.splits.splitting import Split
from sonar_cls.wording import counted, some

_NOUNS = {
    "recording": "recording",
    "vessel": "vessel",
    "identical": "duplicated file",
    "overlap": "twice-listed passage",
}


@dataclass(frozen=True)
class Leak:
    """One thing that is in more than one part.

    Attributes:
        kind: "recording", "vessel", "identical" (files with the same bytes) or "overlap" (stretches of one file).
        name: The recording, the vessel, or the first of the files.
        members: By part, the vessel's recordings, or else the files.
    """

    kind: str
    name: str
    members: dict[str, tuple[str, ...]]

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.members)


def find_leaks(manifest: Manifest, split: Split) -> tuple[Leak, ...]:
    """Every recording, vessel, set of identical files and overlap that crosses parts. No audio is decoded."""
    entries = manifest.entries
    candidates: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        candidates["recording", entry.recording].append(index)
        if entry.vessel is not None:
            candidates["vessel", entry.vessel].append(index)
    for indices in manifest.identical:
        candidates["identical", min(entries[index].name for index in indices)] = indices
    for first, second in overlapping_stretches(manifest, split.parts):
        if entries[first].recording != entries[second].recording:
            candidates["overlap", entries[first].title] += [first, second]

    leaks = []
    for (kind, name), indices in candidates.items():
        if len({split.parts[index] for index in indices} - {None}) > 1:
            members = defaultdict(set)
            for index in indices:
                members[split.parts[index]].add(entries[index].recording if kind == "vessel" else entries[index].title)
            leaks.append(Leak(kind, name, {part: tuple(sorted(members[part])) for part in PARTS if part in members}))
    return tuple(sorted(leaks, key=lambda leak: (list(_NOUNS).index(leak.kind), leak.name)))


def heard_in_training(leaks: Iterable[Leak], part: str = "test") -> set[str]:
    """The recordings of a part whose vessel is in training too."""
    shared = (leak for leak in leaks if leak.kind == "vessel" and "train" in leak.members)
    return {recording for leak in shared for recording in leak.members.get(part, ())}


def describe(leaks: Iterable[Leak], examples: int = 3) -> list[str]:
    """One warning for each kind of leak found, naming up to `examples` of them."""
    by_kind = defaultdict(list)
    for leak in leaks:
        by_kind[leak.kind].append(leak)
    warnings = []
    for kind, found in by_kind.items():
        names = some((leak.name for leak in found), examples)
        warning = f"{counted(len(found), _NOUNS[kind])} {'is' if len(found) == 1 else 'are'} in more than one part"
        warning += f" of the split ({names}), so scores are likely to be optimistic."
        if heard := heard_in_training(found):
            warning += f" Training has heard the vessel of {counted(len(heard), 'test recording')}."
        warnings.append(warning)
    return warnings
