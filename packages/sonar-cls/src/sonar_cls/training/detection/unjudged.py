"""Audio that nobody went through is learnt as background, but it holds calls too. A first head points those out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.training.detection.takes import Take

_LIKELY_SCORE, _POSSIBLE_SCORE = 0.8, 0.05
# Possible events fill no more of the unheard time than this, so that some background is left to learn from.
_POSSIBLE_SHARE = 0.25


def with_likely_events(takes: Sequence[Take], found: Sequence[np.ndarray], classes: Sequence[str]) -> list[Take]:
    """Unjudged finds that the verdicts speak for become events, and the next best become time to ignore.

    `found` has each take's held-out events. Empty if there is nothing to add.
    """
    added: list[list[Event]] = [[] for _ in takes]
    unheard = sum(take.is_live.sum() * take.token_seconds for take in takes if not take.entry.is_reviewed)
    for index, label in enumerate(classes):
        room = _POSSIBLE_SHARE * unheard
        for score, number, start, end in sorted(_unjudged(takes, found, index, label), reverse=True):
            if score < _LIKELY_SCORE and (room := room - (end - start)) < 0:
                break
            added[number].append(Event(start, end, label, status="present" if score >= _LIKELY_SCORE else "unknown"))
    taught = [
        replace(t, entry=replace(t.entry, events=(*(t.entry.events or ()), *own)))
        for t, own in zip(takes, added, strict=True)
    ]
    return taught if any(added) else []


def _unjudged(
    takes: Sequence[Take], found: Sequence[np.ndarray], index: int, label: str
) -> Iterator[tuple[float, int, float, float]]:
    """Each one's score, its take's number, and its times in the recording."""
    for number, (take, events) in enumerate(zip(takes, found, strict=True)):
        if take.entry.is_reviewed:
            continue
        events = events[(events["label"] == index) & (events["score"] >= _POSSIBLE_SCORE)]
        events = events[np.argsort(centres := (events["start"] + events["end"]) / 2 / take.token_seconds)]
        centres.sort()
        is_judged = np.any([take.touches(centres, 1, each, "", label) for each in ("present", "absent", "unknown")], 0)
        for score, start, end in events[~is_judged][["score", "start", "end"]].tolist():
            yield score, number, take.entry.start + start, take.entry.start + end
