"""Going through all of a corpus: what is in it, what is wrong with it, and how its split is balanced."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import audiofeat
from tqdm import tqdm

from sonar_cls.data.audits.cautions import Cautions
from sonar_cls.data.audits.findings import Amount, Audit, SplitAudit
from sonar_cls.data.audits.levels import Levels, measure
from sonar_cls.data.corpora.duplicates import contradictions, identical_files
from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest, portable
from sonar_cls.data.splits.leakage import Leak, recordings_of_trained_groups
from sonar_cls.data.splits.splitting import Split
from sonar_cls.wording import counted

FindCautions = Callable[[Manifest, Split | None, Mapping[Entry, Levels]], Cautions]


def audit_manifest(
    manifest: Manifest, split: Split | None, find_cautions: FindCautions, segment_seconds: float | None, progress: bool
) -> Audit:
    """Reads all the audio, in constant memory. An unreadable file is reported, and stops nothing."""
    entries, measured, unreadable = manifest.entries, dict[Entry, Levels](), {}
    for entry in tqdm(entries, desc="Auditing", unit="clip", disable=None if progress else True, leave=False):
        try:
            measured[entry] = measure(entry)
        except audiofeat.AudioError as error:
            unreadable[entry.title] = portable(str(error))
    cautions = find_cautions(manifest, split, measured)
    seconds = {entry: levels.seconds for entry, levels in measured.items()}
    lengths = sorted(seconds.values())
    files = {entry.name: levels for entry, levels in measured.items()}
    notes = manifest.notes + (split.notes if split else ())
    if segment_seconds:
        short = sum(length < segment_seconds for length in lengths)
        notes += (f"Shorter than a segment of {segment_seconds:g} s: {short:,} of {counted(len(lengths), 'clip')}.",)
    return Audit(
        corpus=manifest.corpus,
        root=portable(manifest.root),
        synthetic=manifest.synthetic,
        group_noun=manifest.group_noun,
        notes=notes,
        warnings=cautions.warnings,
        total=_amount(entries, seconds),
        classes=_by_class(manifest, entries, seconds),
        durations={"shortest": lengths[0], "median": statistics.median(lengths), "longest": lengths[-1]}
        if lengths
        else {},
        sample_rates=dict(sorted(Counter(levels.sample_rate for levels in files.values()).items())),
        channels=dict(sorted(Counter(levels.channels for levels in files.values()).items())),
        unreadable=unreadable,
        silent=tuple(entry.title for entry, levels in measured.items() if levels.silent),
        clipped=tuple(entry.title for entry, levels in measured.items() if levels.clipped),
        mostly_dc=tuple(entry.title for entry, levels in measured.items() if levels.mostly_dc),
        ends_early=tuple(entry.title for entry, levels in measured.items() if levels.ends_early),
        repaired={name: levels.notes for name, levels in files.items() if levels.notes},
        cancelling=tuple(entry.title for entry, levels in measured.items() if levels.cancels),
        contradictions=tuple(
            {entries[i].title: "+".join(sorted(set(entries[i].labels))) for i in same}
            for same in contradictions(manifest)
        ),
        duplicates=tuple(tuple(sorted({entries[i].name for i in indices})) for indices in identical_files(manifest)),
        split=_audit_split(manifest, split, cautions.leaks, seconds) if split else None,
        leaks=cautions.leaks,
        unchecked=_unchecked(manifest, split),
        shared_stems=cautions.shared_stems,
        shortcuts=cautions.shortcuts,
        annotations=cautions.annotations,
    )


def _unchecked(manifest: Manifest, split: Split | None) -> tuple[str, ...]:
    """The leaks that there was no way to look for."""
    if split is None:
        return ("There is no split, so leaks were not looked for.",)
    unknown = {entry.name for entry in manifest.entries if entry.vessel is None}
    if not any(entry.vessel for entry in manifest.entries):
        how = "a group column or --group_by" if manifest.corpus == "csv" else "--group_by"
        how += " or --subfolders vessel" if manifest.corpus == "folders" else ""
        return (
            "Not checked: whether different files share a tape, site, animal or vessel, since that is not known. "
            f"Say which do with {how}.",
        )
    return (f"Not checked: {counted(len(unknown), 'file')} with no known {manifest.group_noun}.",) if unknown else ()


def _audit_split(manifest: Manifest, split: Split, leaks: Sequence[Leak], seconds: Mapping[Entry, float]) -> SplitAudit:
    entries_of = defaultdict(list)
    for entry, part in zip(manifest.entries, split.parts, strict=True):
        entries_of[part].append(entry)
    return SplitAudit(
        kind=split.kind,
        description=split.description,
        fingerprint=split.fingerprint,
        parts={part: _by_class(manifest, entries_of[part], seconds) for part in PARTS},
        test_recordings=len({entry.recording for entry in entries_of["test"]}),
        test_recordings_with_vessel_in_training=len(recordings_of_trained_groups(leaks)),
    )


def _by_class(manifest: Manifest, entries: Iterable[Entry], seconds: Mapping[Entry, float]) -> dict[str, Amount]:
    entries_of = defaultdict(list)
    for entry in entries:
        for label in set(entry.labels):
            entries_of[label].append(entry)
    return {label: _amount(entries_of[label], seconds) for label in manifest.classes}


def _amount(entries: Sequence[Entry], seconds: Mapping[Entry, float]) -> Amount:
    return Amount(
        files=len({entry.name for entry in entries}),
        clips=len(entries),
        recordings=len({entry.recording for entry in entries}),
        vessels=len({entry.vessel for entry in entries} - {None}),
        seconds=round(sum(seconds.get(entry, 0.0) for entry in entries), 3),
    )
