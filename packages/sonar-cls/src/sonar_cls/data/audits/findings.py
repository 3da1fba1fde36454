"""What is in a corpus, what is wrong with it, and what crosses its split."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest, portable
from sonar_cls.data.splits.leakage import Leak, recordings_of_trained_groups
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import TrainSettings
from sonar_cls.wording import counted

if TYPE_CHECKING:
    from sonar_cls.data.audits.annotations import AnnotationAudit
    from sonar_cls.data.audits.shortcuts import Shortcuts
    from sonar_cls.data.audits.stems import SharedStems

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Amount:
    """How much audio. `clips` are whole files or stretches, `vessels` known groups, and `seconds` what can be read."""

    files: int
    clips: int
    recordings: int
    vessels: int
    seconds: float


@dataclass(frozen=True)
class SplitAudit:
    """A split's balance, by part and class, and how many test recordings are of a group that training has too."""

    kind: str
    description: str
    fingerprint: str
    parts: dict[str, dict[str, Amount]]
    test_recordings: int
    test_recordings_with_vessel_in_training: int


@dataclass(frozen=True)
class Audit:
    """The findings. `warnings` are those that a run on this split would repeat; `split` is None if there is none."""

    corpus: str
    root: str
    synthetic: bool
    group_noun: str
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    total: Amount
    classes: dict[str, Amount]
    durations: dict[str, float]
    sample_rates: dict[int, int]
    channels: dict[int, int]
    unreadable: dict[str, str]
    silent: tuple[str, ...]
    clipped: tuple[str, ...]
    mostly_dc: tuple[str, ...]
    ends_early: tuple[str, ...]
    repaired: dict[str, tuple[str, ...]]
    cancelling: tuple[str, ...]
    duplicates: tuple[tuple[str, ...], ...]
    contradictions: tuple[dict[str, str], ...]
    split: SplitAudit | None
    leaks: tuple[Leak, ...]
    unchecked: tuple[str, ...]
    shared_stems: "SharedStems | None"
    shortcuts: "Shortcuts | None"
    annotations: "AnnotationAudit | None"

    def as_dict(self) -> dict[str, Any]:
        """Everything, as JSON would give it back."""
        return _as_json({"format_version": FORMAT_VERSION, **asdict(self)})

    def as_text(self) -> str:
        """A report for the terminal, with long lists cut short."""
        from sonar_cls.data.audits.text import as_text

        return as_text(self)

    def __str__(self) -> str:
        return self.as_text()


def audit_manifest(
    manifest: Manifest, split: Split | None = None, settings: TrainSettings | None = None, *, progress: bool = False
) -> Audit:
    """Read all the audio once, in constant memory. An unreadable file is reported, and stops nothing."""
    from sonar_cls.data.audits.cautions import find_cautions
    from sonar_cls.data.audits.measuring import measure_all

    entries = manifest.entries
    measured, unreadable = measure_all(manifest, progress)
    cautions = find_cautions(manifest, split, settings or TrainSettings(), measured)
    seconds = {entry: levels.seconds for entry, levels in measured.items()}
    lengths = sorted(seconds.values())
    files = {entry.name: levels for entry, levels in measured.items()}
    return Audit(
        corpus=manifest.corpus,
        root=portable(manifest.root),
        synthetic=manifest.synthetic,
        group_noun=manifest.group_noun,
        notes=manifest.notes + (split.notes if split else ()),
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
        contradictions=cautions.contradictions,
        duplicates=tuple(tuple(sorted({entries[i].name for i in indices})) for indices in manifest.identical),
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


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value
