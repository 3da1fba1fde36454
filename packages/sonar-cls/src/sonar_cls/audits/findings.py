"""What is in a corpus, what is wrong with it, and what crosses its split."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import audiofeat

from sonar_cls.corpora.manifest import PARTS, Entry, Manifest, portable
from sonar_cls.splits.leakage import Leak, describe, find_leaks, recordings_of_trained_groups
from sonar_cls.splits.splitting import Split
from sonar_cls.wording import counted, some

FORMAT_VERSION = 1
_LISTED_IN_TEXT = 20
_DEFAULT_RATE = audiofeat.FeatureSettings.sample_rate


@dataclass(frozen=True)
class Amount:
    """How much audio. `seconds` counts only what can be read, and `vessels` only known ones."""

    files: int
    recordings: int
    vessels: int
    seconds: float


@dataclass(frozen=True)
class SplitAudit:
    """A split's balance, by part and class, and how many test recordings are of a vessel that training has heard."""

    kind: str
    description: str
    fingerprint: str
    parts: dict[str, dict[str, Amount]]
    test_recordings: int
    test_recordings_with_vessel_in_training: int


@dataclass(frozen=True)
class Audit:
    """The findings. Each stretch that a CSV lists counts as a file; `split` is None if none was given."""

    corpus: str
    root: str
    synthetic: bool
    notes: tuple[str, ...]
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
    duplicates: tuple[tuple[str, ...], ...]
    split: SplitAudit | None
    leaks: tuple[Leak, ...]

    def as_dict(self) -> dict[str, Any]:
        """Everything, as JSON would give it back."""
        return _as_json({"format_version": FORMAT_VERSION, **asdict(self)})

    def as_text(self) -> str:
        """A report for the terminal, with long lists cut short."""
        heading = f"{self.root} ({'synthetic' if self.synthetic else self.corpus})"
        sections = [[heading, *self.notes], self._balance(), self._formats(), self._faults(), self._leakage()]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _balance(self) -> list[str]:
        from tabulate import tabulate

        parts = self.split.parts if self.split else {}
        rows = [
            [
                some([label]),
                f"{amount.files:,}",
                f"{amount.recordings:,}",
                f"{amount.vessels:,}" if amount.vessels else "-",
                _clock(amount.seconds),
                f"{amount.seconds / self.total.seconds:.0%}" if self.total.seconds else "-",
                *(f"{part[label].files:,} ({_clock(part[label].seconds)})" for part in parts.values()),
            ]
            for label, amount in self.classes.items()
        ]
        headers = ["class", "files", "recordings", "vessels", "audio", "share", *parts]
        align = ["left"] + ["right"] * (len(headers) - 1)
        return [tabulate(rows, headers, disable_numparse=True, colalign=align)]

    def _formats(self) -> list[str]:
        if not self.durations:
            return []
        rates = (f"{rate:,} Hz ({counted(files, 'file')})" for rate, files in self.sample_rates.items())
        channels = (f"{count} ({counted(files, 'file')})" for count, files in self.channels.items())
        lines = [
            "Durations: " + ", ".join(f"{name} {seconds:,.2f} s" for name, seconds in self.durations.items()),
            f"Sample rates: {', '.join(rates)}",
            f"Channels: {', '.join(channels)}",
        ]
        if len(self.sample_rates) > 1:
            lines.append("Sample rates differ. If they follow the classes, a model can learn the recorder instead.")
        if max(self.sample_rates) > _DEFAULT_RATE:
            lines.append(f"By default training hears up to {_DEFAULT_RATE // 2:,} Hz. For more, raise --sample_rate.")
        if self.mostly_dc:
            lines.append(f"A DC offset is most of the power in {counted(len(self.mostly_dc), 'file')}; it is removed.")
        return lines

    def _faults(self) -> list[str]:
        return [
            *_listed("Unreadable files", list(self.unreadable.values())),
            *_listed("Silent files", self.silent),
            *_listed("Clipped files", self.clipped),
            *_listed("Files that end before their stated end", self.ends_early),
            *_listed("Sets of identical files", [" = ".join(names) for names in self.duplicates]),
        ]

    def _leakage(self) -> list[str]:
        if self.split is None:
            return ["There is no split, so leaks were not looked for."]
        lines = [self.split.description]
        if not self.total.vessels:
            lines.append("No vessels are known, so one vessel may be in several parts unnoticed.")
        elif heard := self.split.test_recordings_with_vessel_in_training:
            lines.append(f"{heard:,} of {self.split.test_recordings:,} test recordings share a vessel with training.")
        details = [
            f"{leak.kind} {leak.name}: " + "; ".join(f"{part} {some(of, 2)}" for part, of in leak.members.items())
            for leak in self.leaks
        ]
        return [*lines, *describe(self.leaks), *_listed("Leaks", details)]


def audit(manifest: Manifest, split: Split | None = None, *, progress: bool = False) -> Audit:
    """Read all the audio once, in constant memory. An unreadable file is reported, and stops nothing."""
    from tqdm import tqdm

    from sonar_cls.audits.levels import measure

    entries = manifest.entries
    measured, unreadable = {}, {}
    for entry in tqdm(entries, desc="Auditing", unit="file", disable=None if progress else True, leave=False):
        try:
            measured[entry] = measure(entry)
        except audiofeat.AudioError as error:
            unreadable[entry.title] = portable(str(error))
    seconds = {entry: levels.seconds for entry, levels in measured.items()}
    lengths = sorted(seconds.values())
    leaks = find_leaks(manifest, split) if split else ()
    return Audit(
        corpus=manifest.corpus,
        root=portable(manifest.root),
        synthetic=manifest.synthetic,
        notes=manifest.notes + (split.notes if split else ()),
        total=_amount(entries, seconds),
        classes=_by_class(manifest, entries, seconds),
        durations={"shortest": lengths[0], "median": statistics.median(lengths), "longest": lengths[-1]}
        if lengths
        else {},
        sample_rates=dict(sorted(Counter(levels.sample_rate for levels in measured.values()).items())),
        channels=dict(sorted(Counter(levels.channels for levels in measured.values()).items())),
        unreadable=unreadable,
        silent=tuple(entry.title for entry, levels in measured.items() if levels.silent),
        clipped=tuple(entry.title for entry, levels in measured.items() if levels.clipped),
        mostly_dc=tuple(entry.title for entry, levels in measured.items() if levels.mostly_dc),
        ends_early=tuple(entry.title for entry, levels in measured.items() if levels.ends_early),
        duplicates=tuple(tuple(sorted({entries[i].name for i in indices})) for indices in manifest.identical),
        split=_audit_split(manifest, split, leaks, seconds) if split else None,
        leaks=leaks,
    )


def _audit_split(manifest: Manifest, split: Split, leaks: Sequence[Leak], seconds: dict[Entry, float]) -> SplitAudit:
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


def _by_class(manifest: Manifest, entries: Iterable[Entry], seconds: dict[Entry, float]) -> dict[str, Amount]:
    entries_of = defaultdict(list)
    for entry in entries:
        entries_of[entry.label].append(entry)
    return {label: _amount(entries_of[label], seconds) for label in manifest.classes}


def _amount(entries: Sequence[Entry], seconds: dict[Entry, float]) -> Amount:
    return Amount(
        files=len(entries),
        recordings=len({entry.recording for entry in entries}),
        vessels=len({entry.vessel for entry in entries} - {None}),
        seconds=round(sum(seconds.get(entry, 0.0) for entry in entries), 3),
    )


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    lines = [f"{heading}: {len(items) or 'none'}", *(f"  {some([item])}" for item in items[:_LISTED_IN_TEXT])]
    if len(items) > _LISTED_IN_TEXT:
        lines.append(f"  and {len(items) - _LISTED_IN_TEXT:,} more, which --json lists")
    return lines


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
