"""Which parts of its recordings a detector holds in memory to learn from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import audiofeat
import numpy as np

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.spans import union

# A review of weeks of audio leaves a few verdicts in each of many files. Of the time that nobody went through, about
# this many tokens are learnt from: those nearest to the verdicts.
_UNHEARD_TOKENS, _LEAST_REACH_TOKENS, _LEAST_REACH_LENGTHS = 500_000, 100, 2


def clips_of(entries: Sequence[Entry]) -> list[audiofeat.Clip]:
    """Entries that together cover a file share its tokens, which are then kept however the file is divided later."""
    spans = defaultdict(list)
    for entry in entries:
        spans[entry.path].append(entry.span)
    whole = {
        path
        for path, own in spans.items()
        if all(one[1] == other[0] for one, other in pairwise([(0.0, 0.0), *sorted(own), (np.inf, np.inf)]))
    }
    return [audiofeat.Clip(e.path) if e.path in whole else audiofeat.Clip(e.path, e.start, e.end) for e in entries]


def reach_of(entries: Sequence[Entry], token_seconds: float) -> float:
    """How many seconds on each side of a verdict are learnt from, in audio that nobody went through."""
    unheard = [entry for entry in entries if not entry.is_reviewed]
    if sum(map(_seconds, unheard)) <= _UNHEARD_TOKENS * token_seconds:
        return np.inf
    marks = sum(len(entry.events or ()) for entry in unheard)
    return max(_UNHEARD_TOKENS / max(2 * marks, 1), _LEAST_REACH_TOKENS) * token_seconds


def excerpts_of(entry: Entry, reach: float) -> list[Entry]:
    if entry.is_reviewed or reach == np.inf:
        return [entry]
    spans = np.reshape([(event.start, event.end) for event in entry.events or ()], (-1, 2))
    spans = (spans + np.maximum(reach, _LEAST_REACH_LENGTHS * np.diff(spans)) * [-1, 1]).clip(*entry.span)
    return [
        replace(
            entry,
            start=start,
            end=end,
            events=tuple(e for e in entry.events or () if start <= e.end and e.start <= end),
        )
        for start, end in union(spans).tolist()
    ]


def _seconds(entry: Entry) -> float:
    try:
        return min(entry.span[1], audiofeat.probe(entry.path).seconds) - entry.start
    except audiofeat.AudioError:  # It is named where it is read for its sound.
        return 0.0
