"""Keeping a split from leaking in ways that the data shows but does not state. One that is asked for stays as it is."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from petl_methods import InputError

from sonar_cls.data.corpora.duplicates import contradictions, identical_files, overlapping_stretches
from sonar_cls.data.corpora.groups import grouped_by
from sonar_cls.data.corpora.manifest import PARTS, Manifest
from sonar_cls.data.splits.dealing import TooFewGroupsError
from sonar_cls.data.splits.leakage import find_leaks
from sonar_cls.data.splits.splitting import Split, fingerprint, groups_of, uses_own
from sonar_cls.data.splits.stems import find_shared_stems, likeliest_groupings
from sonar_cls.settings import SplitSettings
from sonar_cls.wording import counted, some

Splitter = Callable[[Manifest, SplitSettings], Split]
_GROUPINGS_TRIED = 4


def mended_split(manifest: Manifest, settings: SplitSettings, make: Splitter) -> tuple[Manifest, Split]:
    """The manifest with the groups that were found, and its split, in which an entry that is left out has no part."""
    if settings.file is not None or settings.by == "corpus":
        return manifest, make(manifest, settings)
    left_out = {"with the same audio under different labels": {i for same in contradictions(manifest) for i in same}}
    if uses_own(manifest, settings):
        left_out["of training with audio that is held out too"] = _training_copies(manifest, *left_out.values())
    notes = [
        f"Left out {counted(len(indices), 'clip')} {why}: {some(manifest.entries[i].title for i in sorted(indices))}."
        for why, indices in left_out.items()
        if indices
    ]
    used = sorted(set(range(len(manifest.entries))).difference(*left_out.values()))
    try:
        rest, split = _regrouped(replace(manifest, entries=tuple(manifest.entries[i] for i in used)), settings, make)
    except InputError as error:
        raise InputError(" ".join([*notes, str(error)])) from error
    if not notes:
        return rest, split
    at = {index: position for position, index in enumerate(used)}
    entries, first = (
        tuple(kept[at[index]] if index in at else entry for index, entry in enumerate(manifest.entries))
        for kept in (rest.entries, split.first or rest.entries)
    )
    parts = tuple(split.parts[at[index]] if index in at else None for index in range(len(entries)))
    whole = replace(rest, entries=entries, notes=(*rest.notes, *notes))
    split = replace(split, parts=parts, groups=groups_of(whole), first=split.first and first)
    return whole, replace(split, fingerprint=fingerprint(whole, parts))


def _training_copies(manifest: Manifest, gone: set[int]) -> set[int]:
    """The entries whose audio is in a later part too. The test keeps its copy, and validation its copy of train's."""
    ranks = [PARTS.index(e.split) if e.split and i not in gone else None for i, e in enumerate(manifest.entries)]
    identical, copies = identical_files(manifest), set[int]()
    while True:
        found = set()
        for indices in [*identical, *overlapping_stretches(manifest, ranks)]:
            ranked = {index: rank for index in indices if (rank := ranks[index]) is not None}
            found |= {index for index, rank in ranked.items() if rank < max(ranked.values())}
        if not found:
            return copies
        copies |= found
        ranks = [None if index in found else rank for index, rank in enumerate(ranks)]


def _regrouped(manifest: Manifest, settings: SplitSettings, make: Splitter) -> tuple[Manifest, Split]:
    if settings.by != "auto":
        return manifest, make(manifest, settings)
    has_groups = any(entry.vessel for entry in manifest.entries)
    if not uses_own(manifest, settings):
        if has_groups:
            return manifest, make(manifest, settings)
        return _by_names(_subfolders_joined(manifest, settings, make), settings, make)
    if not (leak := _leak_in(manifest, own := make(manifest, settings))):
        return manifest, own
    note = f"The data's own split is not used, since {leak}. `split.by` corpus keeps it."
    entries = tuple(replace(entry, split=None) for entry in manifest.entries)
    manifest = replace(manifest, entries=entries, notes=(*manifest.notes, note))
    try:
        return (manifest, make(manifest, settings)) if has_groups else _by_names(manifest, settings, make)
    except InputError as error:
        raise InputError(f"{note} But {error}") from error


def _leak_in(manifest: Manifest, split: Split) -> str | None:
    """What the test part shares with another, in words."""
    groups = {entry.vessel for entry in manifest.entries} - {None}
    # Data of one site or day can only be tested there.
    crossing = (each for each in find_leaks(manifest, split) if "test" in each.parts)
    if leaks := [each for each in crossing if each.kind == "recording" or (each.is_of_group and len(groups) > 1)]:
        names = [each.name for each in leaks if each.kind == leaks[0].kind]
        return f"its test part shares {counted(len(names), leaks[0].kind)} with the rest ({some(names)})"
    if not groups and (shared := find_shared_stems(manifest, split)):
        tested = counted(shared.test_files, "test file")
        return f"{shared.test_files_shared:,} of its {tested} are named like files of training"
    return None


def _subfolders_joined(manifest: Manifest, settings: SplitSettings, make: Splitter) -> Manifest:
    """`ferry/day1` and `tug/day1` were likely cut from one recording."""
    folders = {
        e.recording for e in manifest.entries if e.name.startswith(f"{e.recording}/") or f"/{e.recording}/" in e.name
    }
    names = {folder: folder.rpartition("/")[2].casefold() for folder in folders}
    if not (shared := {name for name, uses in Counter(names.values()).items() if uses > 1}):
        return manifest
    entries = tuple(
        replace(entry, recording=name) if (name := names.get(entry.recording, "")) in shared else entry
        for entry in manifest.entries
    )
    what = f"Subfolders of one name in several classes ({some(sorted(shared))})"
    joined = replace(manifest, entries=entries, notes=(*manifest.notes, f"{what} stay on one side of the split."))
    try:
        make(joined, settings)
    except TooFewGroupsError:
        return replace(manifest, notes=(*manifest.notes, f"{what} are too few to split by, so they may be parted."))
    return joined


def _by_names(manifest: Manifest, settings: SplitSettings, make: Splitter) -> tuple[Manifest, Split]:
    """Split by the likeliest source in the files' names that allows it."""
    refusal = None
    for grouping in islice(likeliest_groupings(manifest), _GROUPINGS_TRIED):
        grouped = grouped_by(manifest, re.compile(grouping.pattern))
        recordings = defaultdict(set)
        for entry in grouped.entries:
            recordings[entry.vessel or (entry.recording,)].add(entry.recording)
        if all(len(each) == 1 for each in recordings.values()):
            break  # Its files stay together already.
        example = next(entry for entry in grouped.entries if entry.vessel)
        found = (
            f"Files that share a {grouping.kind} in their names are one group (`group_by` {grouping.pattern}): "
            f'{some([example.name])} is in "{example.vessel}".'
        )
        try:
            split = make(grouped, settings)
        except InputError as error:
            refusal = refusal or (InputError(f"{found} But {error}") if grouping.is_telling else None)
            continue
        if grouping.is_telling or "validation" in split.parts or settings.folds:
            return replace(grouped, notes=(*manifest.notes, f"{found} `split.by` recording would part them.")), split
    if refusal:
        raise refusal
    return manifest, make(manifest, settings)
