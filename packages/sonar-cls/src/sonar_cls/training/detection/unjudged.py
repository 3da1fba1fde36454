"""Audio that nobody went through is learnt as background, but it holds calls too. A first head points those out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.training.detection.takes import Take

# Against the median height of the marked events, where those were held out.
_LIKELY, _POSSIBLE = 1.0, 0.5
_LIKELY_PER_MARK, _POSSIBLE_PER_MARK = 3, 20


def with_likely_events(takes: Sequence[Take], found: Sequence[np.ndarray], classes: Sequence[str]) -> list[Take] | None:
    """Unjudged finds that look as good as the marks do become events, and the next best become time to ignore.

    `found` has each take's held-out events. None if there is nothing to add.
    """
    added: list[list[Event]] = [[] for _ in takes]
    for index, label in enumerate(classes) if any(not take.entry.is_reviewed for take in takes) else ():
        marked, unjudged = [], []
        for number, (take, events) in enumerate(zip(takes, found, strict=True)):
            events = events[events["label"] == index]
            events = events[np.argsort(centres := (events["start"] + events["end"]) / 2 / take.token_seconds)]
            centres.sort()
            for start, end in take.marks("present", label):
                marked.append(events["height"][(start - 1 <= centres) & (centres <= end + 1)].max(initial=0))
            is_judged = np.any(
                [take.touches(centres, 1, each, "", label) for each in ("present", "absent", "unknown")], 0
            )
            own = events[~is_judged & (not take.entry.is_reviewed)]
            unjudged += [
                (height, number, start, end) for height, start, end in own[["height", "start", "end"]].tolist()
            ]
        usual = float(np.median(marked)) or np.inf
        for rank, (height, number, start, end) in enumerate(
            sorted(unjudged, reverse=True)[: _POSSIBLE_PER_MARK * len(marked)]
        ):
            if height >= _POSSIBLE * usual:
                is_likely, first = (
                    height >= _LIKELY * usual and rank < _LIKELY_PER_MARK * len(marked),
                    takes[number].entry.start,
                )
                added[number].append(
                    Event(first + start, first + end, label, status="present" if is_likely else "unknown")
                )
    taught = [
        replace(t, entry=replace(t.entry, events=(*(t.entry.events or ()), *own)))
        for t, own in zip(takes, added, strict=True)
    ]
    return taught if any(added) else None
