"""The calls that a detector missed, in audio that a person went through whole."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonar_cls.data.annotations.namesakes import Namesakes
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.intervals import highest_sum
from sonar_cls.results.counts.verdicts import Judged
from sonar_cls.results.matching import events_hit
from sonar_cls.wording import counted, some


@dataclass(frozen=True)
class Heard:
    """A recording, or these `spans` of it in seconds, in which a person marked every call."""

    path: str
    calls: Sequence[Event]
    spans: Sequence[tuple[float, float]] = ((0, math.inf),)


def missed_in(
    judged: Judged, heard: Sequence[Heard], threshold: float | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each class and recorder, with the share that was missed and its 95% interval; and notes.

    Audio that the detector learnt from is left out, since it misses less there.
    """
    if not heard:
        return [], []
    d, tallies = judged.detections, defaultdict[tuple[str, str], list[int]](lambda: [0, 0])
    recordings, learnt = Namesakes([each.path for each in d.recordings]), {*d.record.get("learnt_from", ())}
    bounds = np.searchsorted(d.recording[d.in_order], np.arange(len(d.recordings) + 1))
    left_out: dict[str, list[str]] = defaultdict(list)
    for each in heard:
        place, _ = recordings.find(each.path)
        if place is None or d.recordings[place].path in learnt:
            left_out["the table lacks" if place is None else f"the {d.tool} learnt from"].append(each.path)
            continue
        own = d.in_order[bounds[place] : bounds[place + 1]]
        found = d.events(own if threshold is None else own[d.score[own] >= threshold])
        inside = [e for e in each.calls if any(start <= (e.start + e.end) / 2 < end for start, end in each.spans)]
        for label in d.classes:
            names = {label.casefold(), *([""] * (len(d.classes) == 1))}
            if calls := [e for e in inside if e.status == "present" and e.label.casefold() in names]:
                tally = tallies[d.recordings[place].recorder, label]
                tally[0] += len(calls)
                tally[1] += len(calls) - len(events_hit([e for e in found if e.label == label], calls))
    notes = [
        f"Misses are not counted in {counted(len(paths), 'annotated recording')} that {why}: {some(paths, 1)}."
        for why, paths in left_out.items()
    ]
    if not tallies and not notes:
        notes.append(f"The annotations have no {d.sound} of {some(d.classes)}, so they show nothing of misses.")
    return [_row(*names, *tally) for names, tally in sorted(tallies.items())], notes


def _row(recorder: str, label: str, calls: int, missed: int) -> dict[str, Any]:
    shares = np.array([calls - missed, missed]) / calls
    most_found, most_missed = highest_sum(np.arange(2), np.ones(2), shares, np.full(2, calls), 2).tolist()
    figures = {"share": missed / calls, "low": 1 - most_found, "high": most_missed}
    counts = {"recorder": recorder, "label": label, "calls": calls, "missed": missed}
    return counts | {name: round(value, 3) for name, value in figures.items()}
