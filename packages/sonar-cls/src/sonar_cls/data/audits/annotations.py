"""What is marked in annotated recordings, and what seems to be a mistake."""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from sonar_cls.data.annotations.misplaced import Misplaced
from sonar_cls.data.annotations.recordings import Recordings
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import PARTS, Entry, Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.wording import some

# Short codes such as WOTH and WOTS differ by one letter on purpose, and so do two common labels.
_SHORTEST_SLIP, _RARER_BY = 5, 3


@dataclass(frozen=True)
class ClassEvents:
    """One class's events: their lengths in seconds, their median band in hertz, and their number in each part."""

    events: int
    recordings: int
    groups: int
    shortest: float
    median: float
    longest: float
    low_hz: float | None
    high_hz: float | None
    parts: dict[str, int]


@dataclass(frozen=True)
class AnnotationAudit:
    """The findings. `slips` are pairs of a rarer label and the one that it may stand for."""

    group_noun: str
    classes: dict[str, ClassEvents]
    unknown: int
    rejected: int
    recordings_without_events: int
    past_the_end: tuple[Misplaced, ...]
    above_nyquist: tuple[Misplaced, ...]
    tables_without_audio: tuple[str, ...]
    missing_audio: tuple[str, ...]
    unheard: tuple[str, ...]
    slips: tuple[tuple[str, str], ...]
    in_one_group: dict[str, str]

    @property
    def warnings(self) -> list[str]:
        """A few sentences for each thing that would make a detector or its scores mislead."""
        return list(self._warnings())

    def _warnings(self) -> Iterator[str]:
        if self.slips:
            pairs = some((f'"{rare}" for "{usual}"' for rare, usual in self.slips), 10)
            yield f"Some labels may be slips: {pairs}. Each is a class of its own until they are spelt alike."
        if self.in_one_group:
            classes = some((f"{label} ({group})" for label, group in self.in_one_group.items()), 10)
            yield (
                f"One {self.group_noun} holds every event of {classes}. A detector may learn that "
                f"{self.group_noun}'s background, and cannot be scored on another."
            )

    def as_dict(self) -> dict[str, Any]:
        """Everything, as JSON would give it back."""
        findings: dict[str, Any] = json.loads(json.dumps({**asdict(self), "warnings": self.warnings}))
        return findings

    def as_text(self, *, warnings: bool = True) -> str:
        """A table of the classes, and then the warnings, unless a longer report gives them."""
        parts = next((list(each.parts) for each in self.classes.values()), [])
        headers = ["class", "events", "recordings", f"{self.group_noun}s", "seconds (least, median, most)", "Hz"]
        rows = [
            [
                some([label]),
                *(f"{count:,}" for count in (each.events, each.recordings)),
                f"{each.groups or '-'}",
                ", ".join(f"{seconds:,.2f}" for seconds in (each.shortest, each.median, each.longest)),
                "-" if each.low_hz is None else f"{each.low_hz:,.0f} to {each.high_hz:,.0f}",
                *(f"{count:,}" for count in each.parts.values()),
            ]
            for label, each in self.classes.items()
        ]
        align = ["left"] + ["right"] * (len(headers) + len(parts) - 1)
        table = tabulate(rows, headers + parts, disable_numparse=True, colalign=align) if rows else "No events."
        counts = (
            f"Recordings with no events: {self.recordings_without_events:,}. "
            f"Marked unknown: {self.unknown:,}. Rejected detections: {self.rejected:,}."
        )
        return "\n\n".join([table, counts, *(f"Warning: {each}" for each in self.warnings if warnings)])


def audit_annotations(manifest: Manifest, split: Split | None = None) -> AnnotationAudit:
    """With a split, each class's events are also counted by part."""
    part_of = split.parts if split else [None] * len(manifest.entries)
    marked: dict[str, list[tuple[Event, Entry, str | None]]] = defaultdict(list)
    statuses = Counter[str]()
    for entry, part in zip(manifest.entries, part_of, strict=True):
        for event in entry.events or ():
            statuses[event.status] += 1
            if event.status == "present":
                marked[event.label].append((event, entry, part))
    classes = {label: _class_events(marked[label], PARTS if split else ()) for label in manifest.classes}
    groups_of = {label: {entry.vessel for _, entry, _ in marked[label]} for label in classes}
    read = manifest if isinstance(manifest, Recordings) else Recordings("", "", ())
    return AnnotationAudit(
        group_noun=manifest.group_noun,
        classes=classes,
        unknown=statuses["unknown"],
        rejected=statuses["absent"],
        recordings_without_events=sum(not entry.labels for entry in manifest.entries),
        past_the_end=read.past_the_end,
        above_nyquist=read.above_nyquist,
        tables_without_audio=read.tables_without_audio,
        missing_audio=read.missing_audio,
        unheard=read.unheard,
        slips=tuple(_slips({label: each.events for label, each in classes.items()})),
        in_one_group={label: only for label, of in groups_of.items() if len(of) == 1 and (only := of.pop())},
    )


def _class_events(marked: Sequence[tuple[Event, Entry, str | None]], parts: Sequence[str]) -> ClassEvents:
    lengths = [round(event.end - event.start, 6) for event, _, _ in marked]
    bands = [(event.low, event.high) for event, _, _ in marked if event.low is not None and event.high is not None]
    return ClassEvents(
        events=len(marked),
        recordings=len({entry.name for _, entry, _ in marked}),
        groups=len({entry.vessel for _, entry, _ in marked} - {None}),
        shortest=min(lengths),
        median=statistics.median(lengths),
        longest=max(lengths),
        low_hz=statistics.median(low for low, _ in bands) if bands else None,
        high_hz=statistics.median(high for _, high in bands) if bands else None,
        parts={part: sum(its == part for *_, its in marked) for part in parts},
    )


def _slips(counts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Labels that differ in punctuation, and rare ones a keystroke from a common one. "-wren" is not a wren."""
    ordered = sorted((label for label in counts if label[0] != "-"), key=lambda label: (-counts[label], label))
    letters = {label: re.sub(r"[\W_]", "", label.casefold()) for label in ordered}
    for index, rare in enumerate(ordered):
        for usual in ordered[:index]:
            is_rarer = counts[rare] * _RARER_BY <= counts[usual]
            if letters[rare] == letters[usual] or (is_rarer and _is_one_keystroke(letters[rare], letters[usual])):
                yield rare, usual
                break


def _is_one_keystroke(one: str, other: str) -> bool:
    """One letter added, dropped or changed, or two swapped. A number that differs is another type of call."""
    if max(len(one), len(other)) < _SHORTEST_SLIP or abs(len(one) - len(other)) > 1:
        return False
    first = next((i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    a, b = (text[min(len(one), len(other)) if first is None else first :] for text in (one, other))
    if any(character.isdigit() for character in a[:1] + b[:1]):
        return False
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
