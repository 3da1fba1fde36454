"""Dividing a corpus into train, validation and test so that no source is in two of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.corpora import corpus_of
from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest, digest
from sonar_cls.data.splits.dealing import Dealer
from sonar_cls.data.splits.keeping import EarlierSplit
from sonar_cls.data.splits.split_files import RUN_SPLIT, read_split_file, write_split_file
from sonar_cls.settings import SplitSettings
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Split:
    """Where each entry of a manifest goes.

    Attributes:
        parts: For each entry "train", "validation" or "test", or None if a given split leaves it out.
        groups: For each entry, the independent unit to resample for intervals: its group, else its recording.
        kind: "recording", "corpus", "file", or the word for its groups, such as "vessel".
        description: The sentence that every result states.
        notes: Sentences about whatever was left out or assumed.
        fingerprint: A hash of the entries' names, times, labels and parts, the same wherever the corpus is kept.
        first: The entries with the labels that they had before a review or a correction, if the test's differ.
    """

    parts: tuple[str | None, ...]
    groups: tuple[str, ...]
    kind: str
    description: str
    notes: tuple[str, ...]
    fingerprint: str
    first: tuple[Entry, ...] | None = None


def make_split(manifest: Manifest, settings: SplitSettings) -> Split:
    """Split a corpus. A new split is stratified, and keeps identical files and overlapping stretches together."""
    if len(manifest.classes) < 2:
        raise InputError(
            f'{manifest.root} has audio of only one class, "{some(manifest.classes)}"; a classifier needs two. '
            "If the class folders are inside that folder, give it instead; if a CSV has the labels, give that."
        )
    has_groups = any(entry.vessel for entry in manifest.entries)
    if settings.by in ("group", "vessel") and not (has_groups or len(manifest.group_columns) > 1 or settings.file):
        raise InputError(
            f"No {settings.by}s are known in {manifest.root}. Add a {settings.by} column to the CSV, set `group_by`, "
            "use `subfolders` vessel, or split by recording."
        )
    # A table of one site or day says no more of its sources than a table without that column.
    is_one = settings.by == "auto" and manifest.group_columns and len({entry.vessel for entry in manifest.entries}) == 1
    dealer = Dealer(manifest, has_groups and settings.by != "recording" and not is_one, settings)
    make = _given_split if settings.file is not None or uses_own(manifest, settings) else _new_split
    return make(manifest, settings, dealer)


def fingerprint(manifest: Manifest, parts: Sequence[str | None]) -> str:
    return digest(
        (
            entry.name,
            *entry.span,
            entry.label or [(e.start, e.end, e.label, e.status) for e in entry.events or ()],
            part,
        )
        for entry, part in zip(manifest.entries, parts, strict=True)
    )


def if_test_differs(
    first: Sequence[Entry], manifest: Manifest, parts: Sequence[str | None]
) -> tuple[Entry, ...] | None:
    """For `Split.first`."""
    tested = (pair for *pair, part in zip(first, manifest.entries, parts, strict=True) if part == "test")
    return tuple(first) if any(before != now for before, now in tested) else None


def groups_of(manifest: Manifest) -> tuple[str, ...]:
    """For each entry, the independent unit to resample for intervals: its group, else its recording."""
    vessels = {entry.vessel for entry in manifest.entries}
    return tuple(
        entry.vessel or (f"recording {entry.recording}" if entry.recording in vessels else entry.recording)
        for entry in manifest.entries
    )


def save_split(path: str | Path, manifest: Manifest, split: Split) -> None:
    """Write the manifest with each entry's part, as a CSV that `SplitSettings.file` accepts."""
    write_split_file(path, manifest, split.parts, split.first or manifest.entries)


def is_paper_split(manifest: Manifest, split: Split) -> bool:
    """Whether this is a whole corpus as the HPT paper splits it, so that its published figures compare with ours."""
    assigned = list(zip(manifest.entries, split.parts, strict=True))
    return not manifest.synthetic and corpus_of(manifest).is_paper_split(assigned)


def can_keep(manifest: Manifest, settings: SplitSettings, earlier: str | Path) -> bool:
    """Whether `earlier`, a run's folder, has a split of some of these files that `settings` leave room to keep."""
    if settings.folds or settings.file is not None or uses_own(manifest, settings):
        return False
    return (Path(earlier) / RUN_SPLIT).is_file() and EarlierSplit(earlier).shares_files_with(manifest)


def uses_own(manifest: Manifest, settings: SplitSettings) -> bool:
    is_preferred = settings.by == "auto" and not settings.folds and not corpus_of(manifest).own_split_is_by_clip
    return settings.by == "corpus" or (is_preferred and any(entry.split for entry in manifest.entries))


def _given_split(manifest: Manifest, settings: SplitSettings, dealer: Dealer) -> Split:
    notes: list[str] = []
    if settings.file is not None:
        kind, how = "file", f"Split as in {Path(settings.file).name}"
        parts, notes = read_split_file(Path(settings.file).expanduser(), manifest)
    else:
        if not any(entry.split for entry in manifest.entries):
            raise InputError(
                f"{manifest.root} has no split of its own. Split by {manifest.group_noun} or recording, or give a file."
            )
        kind = "corpus"
        how = "The corpus's own split" + (", by clip" if corpus_of(manifest).own_split_is_by_clip else "")
        parts = [entry.split for entry in manifest.entries]
    notes += _check_given(manifest, parts, how, notes)
    if settings.keep is not None:
        notes.append("split.keep was not used, since the data gives its own split.")
    if "validation" not in parts:
        dealer.take_validation(parts, settings.validation)
        how += f", with validation taken from training by {dealer.unit} (seed {settings.seed})" * (
            "validation" in parts
        )
    return _described(manifest, parts, kind, how, notes)


def _new_split(manifest: Manifest, settings: SplitSettings, dealer: Dealer) -> Split:
    if len(manifest.group_columns) > 1 and settings.by != "recording":
        raise InputError(
            f"Any of the columns {some(manifest.group_columns, 5)} could say which files belong together. "
            "Choose one with `group_column`, or set `split.by` to recording."
        )
    notes, first = [], manifest.entries
    how = f"Split by {dealer.unit} (seed {settings.seed})"
    if settings.folds:
        how = f"Split by {dealer.unit} (fold {settings.fold} of folds 0 to {settings.folds - 1}, seed {settings.seed})"
        parts = dealer.by_folds(settings.folds)
    elif settings.keep is None:
        parts = dealer.by_shares({})
    else:
        earlier = EarlierSplit(settings.keep)
        names, kept = earlier.kept(manifest, dealer.groups, dealer.by_group)
        if not kept.earlier:
            raise InputError(f"split.keep: {earlier.path} lists none of these files. Give a run of this data.")
        parts = dealer.by_shares(kept.parts)
        now, first = dict(zip(names, parts, strict=True)), earlier.first_labelled(manifest)
        how = f"Split by {dealer.unit}, following an earlier split ({kept.summary(now)})"
        notes += kept.notes(now) + _check_given(manifest, parts, "With split.keep", ["Leave it out to split afresh."])
        if "validation" not in parts:
            dealer.take_validation(parts, settings.validation)
    if not dealer.by_group:
        is_known = any(entry.vessel for entry in manifest.entries)
        source = f"One {manifest.group_noun}" if is_known else "One vessel, animal or site"
        notes.append(f"{source} can be on both sides of a split by recording, so scores may be optimistic.")
    return replace(_described(manifest, parts, dealer.unit, how, notes), first=if_test_differs(first, manifest, parts))


def _described(manifest: Manifest, parts: list[str | None], kind: str, how: str, notes: list[str]) -> Split:
    description = f"{how}: {_sizes(manifest, parts, kind)}."
    return Split(tuple(parts), groups_of(manifest), kind, description, tuple(notes), fingerprint(manifest, parts))


def _check_given(manifest: Manifest, parts: list[str | None], how: str, causes: list[str]) -> list[str]:
    """Notes on a split that was not made here; an error if it cannot be trained and tested on."""
    labels: dict[str | None, set[str]] = defaultdict(set)
    for entry, part in zip(manifest.entries, parts, strict=True):
        labels[part].add(entry.label)
    for part in ("train", "test"):
        if not labels[part]:
            advice = " ".join(causes) or f"Mark some rows {part}, or split by {manifest.group_noun} or recording."
            raise InputError(f"{how}: nothing is in {part}. {advice}")
    if untrained := sorted((labels["validation"] | labels["test"]) - labels["train"]):
        advice = " ".join(causes) or "Move some there, or leave the class out."
        raise InputError(f"{how}: train has no audio of {some(untrained, 10)}. {advice}")
    notes = [
        f"The {part} part has no audio of {some(absent, 10)}."
        for part in PARTS
        if labels[part] and (absent := sorted(set(manifest.classes) - labels[part]))
    ]
    if unused := [entry.title for entry, part in zip(manifest.entries, parts, strict=True) if part is None]:
        noun = "row" if any(entry.is_stretch for entry in manifest.entries) else "file"
        notes.append(f"Left out {counted(len(unused), noun)} with no part in the split: {some(unused)}.")
    return notes


def _sizes(manifest: Manifest, parts: list[str | None], kind: str) -> str:
    def distinct(values: list[str | None]) -> str:
        counts = Counter(part for value, part in set(zip(values, parts, strict=True)) if value is not None)
        return " / ".join(f"{counts[part]:,}" for part in PARTS)

    entries, noun = manifest.entries, manifest.group_noun
    sizes = f"{distinct([entry.recording for entry in entries])} recordings"
    if kind == noun:
        sizes += f" of {distinct([entry.vessel for entry in entries])} known {noun}s"
    sizes += " in train / validation / test"
    if kind == noun and (unknown := {entry.recording for entry in entries if entry.vessel is None}):
        sizes += f"; {len(unknown):,} with no known {noun}, split by recording"
    if (files := len({entry.name for entry in entries})) < len(entries) and any(e.is_stretch for e in entries):
        sizes += f"; {distinct([entry.title for entry in entries])} stretches of {counted(files, 'file')}"
    return sizes
