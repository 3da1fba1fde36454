"""A recording of which a person went through only some stretches. Unmarked time is background in those alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import audiofeat
import numpy as np

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.spans import union

# In seconds. A page rounds its times, and must not leave a sliver between stretches or at a file's end.
_ROUNDING = 0.001


def divided(entry: Entry, heard: Sequence[tuple[float, float]]) -> Iterator[Entry]:
    """Consecutive entries that cover the file, and are by turns heard and not."""
    seconds = np.inf
    with suppress(audiofeat.AudioError):  # It is named where it is read for its sound.
        seconds = audiofeat.probe(entry.path).seconds if heard else seconds
    if entry.is_reviewed or not heard:
        yield entry
        return
    spans = union(np.add(heard, [0, _ROUNDING]).clip(0, seconds))
    for turn, (start, end) in enumerate(pairwise([0.0, *spans.round(6).ravel().tolist(), round(seconds, 6)])):
        if end > start:
            events = tuple(each for each in entry.events or () if each.end >= start and each.start <= end)
            last = None if end == round(seconds, 6) else end
            yield replace(entry, start=start, end=last, events=events, is_reviewed=bool(turn % 2))
