"""Dealing a manifest's entries into parts or folds, or saying why they are too few."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from petl_methods import InputError

from sonar_cls.data.corpora.manifest import PARTS, Manifest
from sonar_cls.data.splits.linking import linked
from sonar_cls.data.splits.stratify import deal
from sonar_cls.settings import SplitSettings
from sonar_cls.wording import counted, some

_ALL_PARTS = "train, validation and test"


class TooFewGroupsError(InputError):
    """Some part would lack a class."""


class Dealer:
    """Deals whole groups, or whole recordings.

    Attributes:
        unit: The word for what is dealt.
        groups: For each entry, a name that it shares with all that must stay on its side.
    """

    def __init__(self, manifest: Manifest, by_group: bool, settings: SplitSettings) -> None:
        self.manifest, self.by_group, self.settings = manifest, by_group, settings
        self.unit = manifest.group_noun if by_group else "recording"
        # Sites, days and tapes are often few. The test still gets whole ones, and training then cross-validates.
        self._needs_validation = settings.by != "auto" or self.unit in ("vessel", "recording")

    @cached_property
    def groups(self) -> list[str]:
        return linked(self.manifest, self.by_group)

    def by_shares(self, kept: Mapping[str, str]) -> list[str | None]:
        """Each entry's part. `kept` has the parts of groups that already have one."""
        validation, test, everything = self.settings.validation, self.settings.test, range(len(self.groups))
        fixed = {group: PARTS.index(part) for group, part in kept.items()}
        try:
            dealt = self._deal(everything, [1 - validation - test, validation, test], _ALL_PARTS, fixed)
        except TooFewGroupsError:
            if self._needs_validation:
                raise
            return [("train", "test")[part] for part in self._deal(everything, [1 - test, test], "train and test", {})]
        return [PARTS[part] for part in dealt]

    def by_folds(self, folds: int) -> list[str | None]:
        if folds > len(self.groups):
            raise InputError(f"split.folds is {folds:,}, more than the {len(self.groups):,} files. Give fewer.")
        dealt = self._deal(range(len(self.groups)), [1 / folds] * folds, f"{folds} folds", {})
        parts: list[str | None] = ["test" if each == self.settings.fold else "train" for each in dealt]
        self.take_validation(parts, self.settings.validation / (1 - 1 / folds))
        return parts

    def take_validation(self, parts: list[str | None], share: float) -> None:
        training = [index for index, part in enumerate(parts) if part == "train"]
        try:
            dealt = self._deal(training, [1 - share, share], "train and validation once test is set aside", {})
        except TooFewGroupsError:
            if self._needs_validation:
                raise
            return
        for index, part in zip(training, dealt, strict=True):
            parts[index] = PARTS[part]

    def _deal(self, indices: Sequence[int], shares: Sequence[float], aim: str, fixed: Mapping[str, int]) -> list[int]:
        """The part of each of `indices`. Unless some groups are fixed, an error if a part would lack a class."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for index in indices:
            counts[self.groups[index]][self.manifest.entries[index].label] += 1
        if not fixed:
            self._require_enough(counts, indices, len(shares), aim)
        dealt = deal(counts, shares, self.settings.seed, fixed)
        filled = Counter(label for label, _ in {(label, dealt[group]) for group in counts for label in counts[group]})
        if not fixed and (gaps := sorted(label for label, count in filled.items() if count < len(shares))):
            raise TooFewGroupsError(
                f"Too many {self.unit}s hold several classes to put {some(gaps)} in each of {aim}. {self._advice()}"
            )
        return [dealt[self.groups[index]] for index in indices]

    def _require_enough(self, counts: Mapping[str, Counter[str]], indices: Sequence[int], parts: int, aim: str) -> None:
        sizes = Counter(label for labels in counts.values() for label in labels)
        if not (scarce := sorted(label for label, size in sizes.items() if size < parts)):
            return
        entries = map(self.manifest.entries.__getitem__, indices)
        named = {
            (entry.label, entry.vessel if self.by_group and entry.vessel else entry.recording) for entry in entries
        }
        unlinked = Counter(label for label, _ in named)
        joined = any(unlinked[label] > sizes[label] for label in scarce)
        why = " (counting as one those that share a recording or identical audio)" if joined else ""
        listed = some((f'class "{label}" has {counted(sizes[label], self.unit)}' for label in scarce), 10)
        raise TooFewGroupsError(f"{listed}{why}, too few to fill {aim}. {self._advice()}")

    def _advice(self) -> str:
        entries = self.manifest.entries
        if self.by_group:
            return "Add recordings, or split by recording with `split.by` (scores will then be optimistic)."
        if self.manifest.corpus == "folders" and any(entry.recording != entry.name for entry in entries):
            return "Add recordings, or use `subfolders` ignore if the files in a subfolder are unrelated."
        return "Add recordings, or leave the class out."
