"""Verdicts, from any number of files and reviewers, put on the detections that they are about."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from sonar_cls.data.annotations.reviews import Verdict
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.detections import Detections
from sonar_cls.results.counts.finder import Finder, score_of
from sonar_cls.wording import counted, some

UNJUDGED, ACCEPTED, REJECTED, UNSURE = range(4)
WORDS = ("", "accepted", "rejected", "unsure")
DISAGREEMENT_COLUMNS = ("path", "start", "end", "label", "verdicts", "counted_as")
Misfit = Literal["unmatched", "inexact", "swayed", "disputed"]
_STATUSES = {"present": ACCEPTED, "absent": REJECTED, "unknown": UNSURE}


@dataclass(frozen=True, eq=False)
class Judged:
    """Detections with the verdict that stands on each.

    Attributes:
        detections: All of them.
        status: (n,) `UNJUDGED`, `ACCEPTED`, `REJECTED` or `UNSURE`.
        is_swayed: (n,) whether verdicts seem to have decided what the table holds of its class, so they are no sample.
        relabelled: By the index of a rejected detection, the class that it was accepted as.
        disagreements: A row for each detection on which verdicts differ.
        reviewers: A row for each reviewer, with how many verdicts of each kind.
        unmatched: The verdicts that are about no detection.
        warnings: Sentences on what did not fit, by kind.
    """

    detections: Detections
    status: np.ndarray
    is_swayed: np.ndarray
    relabelled: dict[int, str] = field(default_factory=dict)
    disagreements: list[dict[str, Any]] = field(default_factory=list)
    reviewers: list[dict[str, Any]] = field(default_factory=list)
    unmatched: list[Verdict] = field(default_factory=list)
    warnings: dict[Misfit, str] = field(default_factory=dict)


class _Opinion(NamedTuple):
    """`is_exact` if it was given on this very detection, and not on another table's of the same sound."""

    is_exact: bool
    time: str
    status: int
    relabelled: str

    @property
    def words(self) -> str:
        return f"relabelled as {self.relabelled}" if self.relabelled else WORDS[self.status]


def judge(detections: Detections, verdicts: Iterable[Event]) -> Judged:
    """Each reviewer's latest verdict stands. Where reviewers differ, the detection is unsure."""
    given, finder = _current(verdicts), Finder(detections)
    places = [*map(finder.find, given)]
    loose = [each for each, place in zip(given, places, strict=True) if place is None]
    new_labels = {_sitting(each): each.label for each in loose if each.status == "present"}
    opinions: dict[int, dict[str, list[_Opinion]]] = defaultdict(lambda: defaultdict(list))
    matched, spellings = set(), {label.casefold(): label for label in detections.classes}
    for each, place in zip(given, places, strict=True):
        if place:
            label = new_labels.pop(_sitting(each), "") if each.status == "absent" else ""
            label = label and spellings.setdefault(label.casefold(), label)
            opinions[place[0]][each.reviewer].append(_Opinion(place[1], each.time, _STATUSES[each.status], label))
            matched.add(_sitting(each))
    unmatched = [each for each in loose if _sitting(each) not in matched]
    swayed = _swayed(detections, finder, opinions, unmatched)
    judged = Judged(
        detections, np.zeros(len(detections), np.int8), np.isin(detections.label, swayed), unmatched=unmatched
    )
    _settle(judged, opinions)
    _warn(judged, opinions, swayed)
    return judged


def _current(verdicts: Iterable[Event]) -> list[Verdict]:
    """Less each relabelling that its reviewer has since changed. A class called "unknown" is judged like any other."""
    given, names, last = [*map(Verdict.of, verdicts)], dict[str, str](), dict[object, str]()
    # A name may be typed in another letter case on another day.
    spelt = [names.setdefault(each.reviewer.casefold(), each.reviewer) for each in given]
    given = [e if e.reviewer == name else replace(e, reviewer=name) for e, name in zip(given, spelt, strict=True)]
    cards = [(each.path, each.start, each.end, each.reviewer, each.card) for each in given]
    for card, each in zip(cards, given, strict=True):
        last[card] = max(last.get(card, ""), each.time)
    return [
        each if each.label or not each.said else replace(each, status=each.said)  # type: ignore[arg-type]
        for card, each in zip(cards, given, strict=True)
        if each.label in ("", each.card) or each.time in ("", last[card])
    ]


def _sitting(verdict: Verdict) -> tuple[object, ...]:
    """The same for the two halves of a relabelling."""
    return verdict.path, verdict.start, verdict.end, verdict.reviewer, verdict.time


def _settle(judged: Judged, opinions: dict[int, dict[str, list[_Opinion]]]) -> None:
    tallies: dict[str, Counter[int]] = defaultdict(Counter)
    for index, by_reviewer in sorted(opinions.items()):
        standing = [(name, each) for name, own in sorted(by_reviewer.items()) for each in _latest(own)]
        for name, each in standing:
            tallies[name][each.status] += 1
        statuses, labels = {each.status for _, each in standing}, {each.relabelled for _, each in standing}
        judged.status[index] = status = min(statuses) if len(statuses) == 1 else UNSURE
        if len(labels) == 1 and (label := min(labels)):
            judged.relabelled[index] = label
        # Verdicts with no name may be two people's, so even one that was replaced is shown.
        said = dict.fromkeys((name, each.words) for name, each in [*(("", e) for e in by_reviewer[""]), *standing])
        if len({words for _, words in said}) > 1:
            (event,), text = judged.detections.events([index]), "; ".join(f"{n or 'unnamed'}: {w}" for n, w in said)
            cells = (event.path, event.start, event.end, event.label, text, WORDS[status])
            judged.disagreements.append(dict(zip(DISAGREEMENT_COLUMNS, cells, strict=True)))
    for name, tally in sorted(tallies.items()):
        judged.reviewers.append({"reviewer": name} | {WORDS[each]: tally[each] for each in _STATUSES.values()})


def _latest(opinions: Sequence[_Opinion]) -> list[_Opinion]:
    """Of one reviewer. Several, if they differ and nothing says which came last."""
    exact = [each for each in opinions if each.is_exact] or opinions
    last = max((each.time for each in exact), default="")
    return [*{each.words: each for each in exact if each.time in ("", last)}.values()]


def _swayed(
    detections: Detections, finder: Finder, opinions: dict[int, dict[str, list[_Opinion]]], unmatched: list[Verdict]
) -> list[int]:
    """The classes whose rejected rows were deleted from the table. What is left of their sample is all accepted."""
    lost: dict[int | None, list[tuple[int, float]]] = defaultdict(list)
    for each in unmatched:
        recording, is_moved = finder.recordings.find(each.path)
        if each.status == "absent" and recording is not None and not is_moved:
            lost[finder.label_of(each)].append((recording, score_of(each)))
    for index, by_reviewer in opinions.items():
        if any(each.status == REJECTED or not each.is_exact for own in by_reviewer.values() for each in own):
            lost.pop(int(detections.label[index]), None)
    # Those below every score that is left went by a higher threshold.
    return [
        label
        for label, own in lost.items()
        if label is not None
        and not all(score < detections.score[detections.label == label].min(initial=np.inf) for _, score in own)
    ]


def _warn(judged: Judged, opinions: dict[int, dict[str, list[_Opinion]]], swayed: list[int]) -> None:
    if judged.unmatched:
        first = judged.unmatched[0]
        judged.warnings["unmatched"] = (
            f"Left out {counted(len(judged.unmatched), 'verdict')} with no detection in this table, such as "
            f"{some([first.label or 'one'])} at {first.start:g} s in {some([first.path or 'an unnamed recording'])}."
        )
    if others := sum(not any(e.is_exact for own in each.values() for e in own) for each in opinions.values()):
        judged.warnings["inexact"] = (
            f"The verdicts on {counted(others, 'detection')} were given on another table's detections of the same "
            "sounds. They count as known, but that table's sample says nothing of the rest of this one."
        )
    if swayed:
        judged.warnings["swayed"] = (
            f"The table lacks every rejected detection of {some(judged.detections.classes[each] for each in swayed)}, "
            f"so its verdicts are no random sample. Count the table as the {judged.detections.tool} wrote it."
        )
    if judged.disagreements:
        unsure = sum(each["counted_as"] == "unsure" for each in judged.disagreements)
        judged.warnings["disputed"] = (
            f"Verdicts disagree on {counted(len(judged.disagreements), 'detection')}, with {unsure:,} counted as "
            "unsure for that. The count's page lists them."
        )
