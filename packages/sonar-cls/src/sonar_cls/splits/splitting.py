"""Dividing a corpus into train, validation and test so that nothing heard in one is heard in another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from petl_methods import InputError

from sonar_cls.corpora import corpus_of
from sonar_cls.corpora.duplicates import overlapping_stretches
from sonar_cls.corpora.manifest import PARTS, Manifest, digest
from sonar_cls.splits.split_files import read_split_file, write_split_file
from sonar_cls.splits.stratify import deal
from sonar_cls.wording import counted, some

SplitBy = Literal["auto", "vessel", "recording", "corpus"]


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    """How the data is divided into train, validation and test.

    Args:
        by: What stays on one side. "corpus" keeps the data's own split. "auto" keeps the split that a CSV or your
            folders give, else splits by vessel where vessels are known, else by recording.
        file: A CSV that gives the split instead, such as a paper's, or an earlier run's split.csv.
        validation: The share of each class to validate on.
        test: The share of each class to test on. Not used with folds.
        folds: The number of folds for grouped cross-validation, which suits small corpora.
        fold: The fold to test on, from 0.
        seed: Another seed gives another split. It is separate from the seed of training.
    """

    by: SplitBy = "auto"
    file: str | None = None
    validation: float = 0.15
    test: float = 0.2
    folds: int | None = None
    fold: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.by not in get_args(SplitBy):
            raise InputError(f"split.by is {self.by!r}; choose auto, vessel, recording or corpus.")
        if self.folds is None:
            if self.fold:
                raise InputError(f"split.fold is {self.fold}, but there are no folds. Set split.folds too.")
        elif self.folds < 2:
            raise InputError(f"split.folds is {self.folds}; give 2 or more.")
        elif not 0 <= self.fold < self.folds:
            raise InputError(f"split.fold is {self.fold}; with {self.folds} folds, give 0 to {self.folds - 1}.")
        elif self.file is not None or self.by == "corpus":
            raise InputError("split.folds makes new splits, so it cannot go with split.file or split.by corpus.")
        test = 1 / self.folds if self.folds else self.test
        if not (self.validation > 0 and test > 0 and self.validation + test < 1):
            raise InputError(
                f"split.validation ({self.validation:g}) and split.test ({test:g}) are shares: "
                "each must be above 0, and their sum below 1."
            )


@dataclass(frozen=True)
class Split:
    """Where each entry of a manifest goes.

    Attributes:
        parts: For each entry "train", "validation" or "test", or None if a given split leaves it out.
        groups: For each entry, the independent unit to resample for intervals: its vessel, else its recording.
        kind: "vessel", "recording", "corpus" or "file".
        description: The sentence that every result states.
        notes: Sentences about whatever was left out or assumed.
        fingerprint: A hash of the entries' names, times, labels and parts, the same wherever the corpus is kept.
    """

    parts: tuple[str | None, ...]
    groups: tuple[str, ...]
    kind: str
    description: str
    notes: tuple[str, ...]
    fingerprint: str


def make_split(manifest: Manifest, settings: SplitSettings) -> Split:
    """Split a corpus. A new split is stratified, and keeps identical files and overlapping stretches together."""
    entries = manifest.entries
    if len(manifest.classes) < 2:
        raise InputError(
            f'{manifest.root} has audio of only one class, "{some(manifest.classes)}"; a classifier needs two. '
            "If the class folders are inside that folder, give it instead; if a CSV has the labels, give that."
        )
    vessels = {entry.vessel for entry in entries} - {None}
    if settings.by == "vessel" and not vessels and settings.file is None:
        raise InputError(
            f"No vessels are known in {manifest.root}. Add a vessel column to the CSV, use --subfolders vessel, "
            "or split by recording."
        )
    unit = "vessel" if vessels and settings.by != "recording" else "recording"
    has_own = any(entry.split for entry in entries)
    # VTUAD's own split is by clip, so it is used only when asked for.
    prefers_own = settings.by == "auto" and has_own and not settings.folds and manifest.corpus != "vtuad"

    notes: list[str] = []
    if settings.file is not None:
        kind, how = "file", f"Split as in {Path(settings.file).name}"
        parts, notes = read_split_file(Path(settings.file).expanduser(), manifest)
    elif settings.by == "corpus" or prefers_own:
        if not has_own:
            raise InputError(f"{manifest.root} has no split of its own. Split by vessel or recording, or give a file.")
        kind, how = "corpus", "The corpus's own split" + (", by clip" if manifest.corpus == "vtuad" else "")
        parts = [entry.split for entry in entries]
    else:
        fold = f"fold {settings.fold} of folds 0 to {settings.folds - 1}, " if settings.folds else ""
        kind, how = unit, f"Split by {unit} ({fold}seed {settings.seed})"
        parts = _new_parts(manifest, unit, settings)
        if unit == "recording":
            notes.append("One vessel can be on both sides of a split by recording, so scores may be optimistic.")
    if kind in ("file", "corpus"):
        notes += _check_given(manifest, parts, how, notes)
        if "validation" not in parts:
            how += f", with validation taken from training by {unit} (seed {settings.seed})"
            _take_validation(manifest, parts, _linked(manifest, unit), unit, settings.validation, settings.seed)

    return Split(
        parts=tuple(parts),
        groups=groups_of(manifest),
        kind=kind,
        description=f"{how}: {_sizes(manifest, parts, kind)}.",
        notes=tuple(notes),
        fingerprint=digest((e.name, *e.span, e.label, part) for e, part in zip(entries, parts, strict=True)),
    )


def groups_of(manifest: Manifest) -> tuple[str, ...]:
    """For each entry, the independent unit to resample for intervals: its vessel, else its recording."""
    vessels = {entry.vessel for entry in manifest.entries}
    return tuple(
        entry.vessel or (f"recording {entry.recording}" if entry.recording in vessels else entry.recording)
        for entry in manifest.entries
    )


def save_split(path: str | Path, manifest: Manifest, split: Split) -> None:
    """Write the manifest with each entry's part, as a CSV that `SplitSettings.file` accepts."""
    write_split_file(path, manifest, split.parts)


def is_paper_split(manifest: Manifest, split: Split) -> bool:
    """Whether this is a whole corpus as the HPT paper splits it, so that its published figures compare with ours."""
    assigned = [(entry, part) for entry, part in zip(manifest.entries, split.parts, strict=True) if part]
    if manifest.corpus == "vtuad" and len(assigned) < len(manifest.entries):
        return False
    return not manifest.synthetic and corpus_of(manifest).is_paper_split(assigned)


def _new_parts(manifest: Manifest, unit: str, settings: SplitSettings) -> list[str | None]:
    groups, everything = _linked(manifest, unit), range(len(manifest.entries))
    if not settings.folds:
        shares = [1 - settings.validation - settings.test, settings.validation, settings.test]
        dealt = _deal_entries(manifest, groups, everything, shares, settings.seed, unit, "train, validation and test")
        return [PARTS[part] for part in dealt]
    folds = settings.folds
    if folds > len(manifest.entries):
        raise InputError(f"split.folds is {folds:,}, more than the {len(manifest.entries):,} files. Give fewer.")
    dealt = _deal_entries(manifest, groups, everything, [1 / folds] * folds, settings.seed, unit, f"{folds} folds")
    parts: list[str | None] = ["test" if fold == settings.fold else "train" for fold in dealt]
    _take_validation(manifest, parts, groups, unit, settings.validation / (1 - 1 / folds), settings.seed)
    return parts


def _take_validation(
    manifest: Manifest, parts: list[str | None], groups: list[str], unit: str, share: float, seed: int
) -> None:
    training = [index for index, part in enumerate(parts) if part == "train"]
    purpose = "train and validation once test is set aside"
    dealt = _deal_entries(manifest, groups, training, [1 - share, share], seed, unit, purpose)
    for index, part in zip(training, dealt, strict=True):
        parts[index] = PARTS[part]


def _deal_entries(
    manifest: Manifest, groups: list[str], indices: Sequence[int], shares: list[float], seed: int, unit: str, aim: str
) -> list[int]:
    """The part of each of `indices`; an error unless every part gets every class."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for index in indices:
        counts[groups[index]][manifest.entries[index].label] += 1
    group_counts = Counter(label for labels in counts.values() for label in labels)
    advice = "Add recordings, or split by recording (scores will then be optimistic)."
    if unit == "recording":
        advice = "Add recordings, or leave the class out."
        if manifest.corpus == "folders" and any(entry.recording != entry.name for entry in manifest.entries):
            advice = "Add recordings, or use --subfolders ignore if the files in a subfolder are unrelated."

    if scarce := sorted(label for label, count in group_counts.items() if count < len(shares)):
        named = {
            (entry.label, entry.vessel if unit == "vessel" and entry.vessel else entry.recording)
            for entry in map(manifest.entries.__getitem__, indices)
        }
        joined = any(
            count > group_counts[label] for label, count in Counter(n[0] for n in named).items() if label in scarce
        )
        why = " (counting as one those that share a recording or identical audio)" if joined else ""
        sizes = some((f'class "{label}" has {counted(group_counts[label], unit)}' for label in scarce), 10)
        raise InputError(f"{sizes}{why}, too few to fill {aim}. {advice}")
    dealt = deal(counts, shares, seed)
    filled = Counter(label for label, _ in {(label, dealt[group]) for group in counts for label in counts[group]})
    if gaps := sorted(label for label, count in filled.items() if count < len(shares)):
        raise InputError(f"Too many {unit}s hold several classes to put {some(gaps)} in each of {aim}. {advice}")
    return [dealt[groups[index]] for index in indices]


def _linked(manifest: Manifest, unit: str) -> list[str]:
    """For each entry, the first name among the recordings that must stay on its side."""
    recordings = [entry.recording for entry in manifest.entries]
    leader = {recording: recording for recording in recordings}

    def find(recording: str) -> str:
        while leader[recording] != recording:
            leader[recording] = leader[leader[recording]]
            recording = leader[recording]
        return recording

    of_vessel = defaultdict(list)
    for index, entry in enumerate(manifest.entries):
        if unit == "vessel" and entry.vessel:
            of_vessel[entry.vessel].append(index)
    links: list[Iterable[int]] = [*of_vessel.values(), *manifest.identical]
    for indices in [*links, *overlapping_stretches(manifest, recordings)]:
        leaders = {find(recordings[index]) for index in indices}
        leader.update(dict.fromkeys(leaders, min(leaders)))
    return [find(recording) for recording in recordings]


def _check_given(manifest: Manifest, parts: list[str | None], how: str, causes: list[str]) -> list[str]:
    """Notes on a split that was not made here; an error if it cannot be trained and tested on."""
    labels: dict[str | None, set[str]] = defaultdict(set)
    for entry, part in zip(manifest.entries, parts, strict=True):
        labels[part].add(entry.label)
    for part in ("train", "test"):
        if not labels[part]:
            advice = " ".join(causes) or f"Mark some rows {part}, or split by vessel or recording."
            raise InputError(f"{how}: nothing is in {part}. {advice}")
    if unheard := sorted((labels["validation"] | labels["test"]) - labels["train"]):
        advice = " ".join(causes) or "Move some there, or leave the class out."
        raise InputError(f"{how}: train has no audio of {some(unheard, 10)}. {advice}")
    notes = [
        f"The {part} part has no audio of {some(absent, 10)}."
        for part in PARTS
        if labels[part] and (absent := sorted(set(manifest.classes) - labels[part]))
    ]
    if unused := [entry.title for entry, part in zip(manifest.entries, parts, strict=True) if part is None]:
        notes.append(f"Left out {counted(len(unused), 'file')} with no part in the split: {some(unused)}.")
    return notes


def _sizes(manifest: Manifest, parts: list[str | None], kind: str) -> str:
    def distinct(values: list[str | None]) -> str:
        counts = Counter(part for value, part in set(zip(values, parts, strict=True)) if value is not None)
        return " / ".join(f"{counts[part]:,}" for part in PARTS)

    sizes = f"{distinct([entry.recording for entry in manifest.entries])} recordings"
    if kind != "vessel":
        return f"{sizes} in train / validation / test"
    sizes += f" of {distinct([entry.vessel for entry in manifest.entries])} known vessels in train / validation / test"
    unknown = len({entry.recording for entry in manifest.entries if entry.vessel is None})
    return sizes + (f"; {unknown:,} with no known vessel, split by recording" if unknown else "")
