"""What is read of each entry's file."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import audiofeat

from sonar_cls.data.corpora.manifest import Entry


def bounded_clips(entries: Sequence[Entry]) -> list[audiofeat.Clip]:
    bounds = surroundings(entries)
    return [
        audiofeat.Clip(entry.path, entry.start, entry.end, bounds.get(index)) for index, entry in enumerate(entries)
    ]


def surroundings(entries: Sequence[Entry]) -> dict[int, tuple[float, float]]:
    """By index, how far a short stretch's segment may reach: up to those of another class, recording or part."""
    of_file, bounds = defaultdict(list), {}
    for index, entry in enumerate(entries):
        if entry.is_stretch:
            of_file[entry.path].append((*entry.span, (frozenset(entry.labels), entry.recording, entry.split), index))
    for stretches in of_file.values():
        after = dict(_latest_ends([(-end, -start, kind, index) for start, end, kind, index in stretches]))
        for index, before in _latest_ends(stretches):
            if (within := (max(before, 0.0), -after[index])) != (0, math.inf):
                bounds[index] = within
    return bounds


def _latest_ends(stretches: Sequence[tuple[float, float, Hashable, int]]) -> Iterator[tuple[int, float]]:
    """For each, how near to its start the earlier ones of other kinds come."""
    latest: dict[Hashable, float] = {}
    for start, end, kind, index in sorted(stretches, key=lambda each: each[:2]):
        yield index, min(start, max((last for other, last in latest.items() if other != kind), default=-math.inf))
        latest[kind] = max(end, latest.get(kind, end))
        # Of the two kinds that end latest, one is not the kind that asks.
        latest = dict(sorted(latest.items(), key=lambda item: -item[1])[:2])
