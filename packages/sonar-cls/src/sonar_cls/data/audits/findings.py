"""An audit's findings, as data and as a report for the terminal."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from sonar_cls.data.audits.annotations import AnnotationAudit
from sonar_cls.data.audits.shortcuts import TITLES, Shortcuts
from sonar_cls.data.splits.leakage import Leak
from sonar_cls.data.splits.stems import SharedStems
from sonar_cls.wording import counted, some

_LISTED = 20
_SETTING = re.compile(r"`(group_by|group_column|subfolders|all_heard|channel|split\.\w+)`")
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
    shared_stems: SharedStems | None
    shortcuts: Shortcuts | None
    annotations: AnnotationAudit | None

    def as_dict(self) -> dict[str, Any]:
        """Everything, as JSON would give it back."""
        return _as_json({"format_version": FORMAT_VERSION, **asdict(self)})

    def as_text(self) -> str:
        """A report for the terminal, with long lists cut short."""
        return _as_text(self)

    def __str__(self) -> str:
        return self.as_text()


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _as_text(audit: Audit) -> str:
    """The warnings come last, where the eye is when the command ends."""
    layout = "synthetic" if audit.synthetic else {"folders": "class folders"}.get(audit.corpus, audit.corpus)
    sections = [
        [f"{audit.root} ({layout})", *(_SETTING.sub(r"--\1", note) for note in audit.notes)],
        *(section(audit) for section in (_balance, _formats, _faults, _shortcuts, _leakage)),
        *([f"Warning: {warning}"] for warning in audit.warnings),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _balance(audit: Audit) -> list[str]:
    total, parts = audit.total, audit.split.parts if audit.split else {}
    if audit.annotations:
        size = f"{counted(total.files, 'file')}, {_clock(total.seconds)} of audio."
        return [size, "", audit.annotations.as_text(warnings=False)]
    counts = {"files": "files"}
    counts |= {"clips": "stretches"} if total.clips > total.files else {}
    counts |= {"recordings": "recordings"}
    counts |= {"vessels": f"{audit.group_noun}s"} if total.vessels else {}

    def row(title: str, amount: Amount, by_part: list[list[Amount]]) -> list[str]:
        return [
            title,
            *(f"{getattr(amount, count):,}" for count in counts),
            _clock(amount.seconds),
            f"{amount.seconds / total.seconds:.0%}" if total.seconds else "-",
            *(f"{sum(a.clips for a in each):,} ({_clock(sum(a.seconds for a in each))})" for each in by_part),
        ]

    rows = [
        row(some([label]), amount, [[part[label]] for part in parts.values()])
        for label, amount in audit.classes.items()
    ]
    rows.append(row("(all)", total, [list(part.values()) for part in parts.values()]))
    headers = ["class", *counts.values(), "audio", "share", *parts]
    return [tabulate(rows, headers, disable_numparse=True, colalign=["left"] + ["right"] * (len(headers) - 1))]


def _formats(audit: Audit) -> list[str]:
    if not audit.durations:
        return []
    rates = (f"{rate:,} Hz ({counted(files, 'file')})" for rate, files in audit.sample_rates.items())
    channels = (f"{count} ({counted(files, 'file')})" for count, files in audit.channels.items())
    lines = [
        "Durations: " + ", ".join(f"{name} {seconds:,.2f} s" for name, seconds in audit.durations.items()),
        f"Sample rates: {', '.join(rates)}",
        f"Channels: {', '.join(channels)}",
    ]
    if audit.mostly_dc:
        noun = "row" if audit.total.clips > audit.total.files else "file"
        lines.append(f"A DC offset is most of the power in {counted(len(audit.mostly_dc), noun)}; training removes it.")
    return lines


def _faults(audit: Audit) -> list[str]:
    noun = "stretches" if audit.total.clips > audit.total.files else "files"
    # By the word that says that there are none: the heading, and the findings.
    faults: Mapping[str, tuple[str, Sequence[str]]] = {
        "unreadable": (f"Unreadable {noun}", list(audit.unreadable.values())),
        "repaired": ("Repaired files", [f"{name}: {' '.join(notes)}" for name, notes in audit.repaired.items()]),
        "cut short": (f"{noun.capitalize()} that are cut short, or end before their stated end", audit.ends_early),
        "silent": (f"Silent {noun}", audit.silent),
        "clipped": (f"Clipped {noun}", audit.clipped),
        "cancelling": (f"{noun.capitalize()} whose channels cancel (pick one with --channel)", audit.cancelling),
        "identical": ("Sets of identical files", [" = ".join(names) for names in audit.duplicates]),
    }
    lines = [line for heading, found in faults.values() for line in _listed(heading, found)]
    if audit.durations and (absent := [word for word, (_, found) in faults.items() if not found]):
        listed = " or ".join(filter(None, [", ".join(absent[:-1]), absent[-1]]))
        lines.append(f"No {listed} files{' among those that can be read' if audit.unreadable else ''}.")
    return lines


def _shortcuts(audit: Audit) -> list[str]:
    if audit.annotations:
        return []
    if (found := audit.shortcuts) is None:
        return ["Shortcuts were not looked for: that needs a split, with readable audio of two classes on each side."]
    sampled = f", from a sample of {found.clips:,}" if found.clips < audit.total.clips - len(audit.unreadable) else ""
    width = max(map(len, TITLES.values()))
    return [
        f"Shortcuts: how well the label can be told without listening (balanced accuracy on "
        f"{counted(found.test_clips, 'test clip')}{sampled})",
        f"  {'chance':{width}} {found.chance:5.0%}",
        *(f"  {TITLES[fact]:{width}} {score:5.0%}{found.verdict(fact)}" for fact, score in found.scores.items()),
    ]


def _leakage(audit: Audit) -> list[str]:
    if audit.split is None:
        return list(audit.unchecked)
    split, noun = audit.split, audit.group_noun
    lines = [split.description]
    if exposed := split.test_recordings_with_vessel_in_training:
        article = "an" if noun[0] in "aeiou" else "a"
        lines.append(f"{exposed:,} of {split.test_recordings:,} test recordings share {article} {noun} with training.")
    details = [
        f"{leak.kind} {leak.name}: " + "; ".join(f"{part} {some(of, 2)}" for part, of in leak.members.items())
        for leak in audit.leaks
    ]
    if not details and not audit.shared_stems:
        checked = f"known {noun}, recording" if audit.total.vessels else "recording"
        lines.append(f"No {checked} or identical file is in more than one part.")
    return [*lines, *_listed("Leaks", details), *audit.unchecked]


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    lines = [f"{heading}: {len(items):,}", *(f"  {some([item])}" for item in items[:_LISTED])]
    if len(items) > _LISTED:
        lines.append(f"  and {len(items) - _LISTED:,} more, which --json lists")
    return lines if items else []


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
