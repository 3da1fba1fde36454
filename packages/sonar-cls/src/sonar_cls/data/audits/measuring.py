"""Reading all of a corpus's audio once."""

import math
from dataclasses import replace
from itertools import pairwise

import audiofeat
from tqdm import tqdm

from sonar_cls.data.audits.levels import Levels, measure
from sonar_cls.data.corpora.duplicates import entries_by_file
from sonar_cls.data.corpora.manifest import Entry, Manifest, portable


def measure_all(manifest: Manifest, progress: bool) -> tuple[dict[Entry, Levels], dict[str, str]]:
    """The levels of each entry that can be read, and why each other cannot, by title."""
    measured: dict[Entry, Levels] = {}
    unreadable = {}
    files = entries_by_file(manifest).values()
    for indices in tqdm(files, desc="Auditing", unit="file", disable=None if progress else True, leave=False):
        entries = sorted({manifest.entries[index] for index in indices}, key=lambda entry: (entry.span, entry.label))
        # Rows with no end each run over all later ones, so each is read only as far as the next.
        starts = sorted({entry.start for entry in entries if entry.end is None})
        next_start = dict(pairwise(starts))
        pieces: dict[Entry, Levels] = {}
        for entry in entries:
            try:
                pieces[entry] = measure(entry if entry.end else replace(entry, end=next_start.get(entry.start)))
            except audiofeat.AudioError as error:
                unreadable[entry.title] = portable(str(error))
        to_the_end: dict[float | None, Levels] = {}
        for entry in reversed(pieces):
            if entry.end is None:
                rest = to_the_end.get(next_start.get(entry.start))
                to_the_end[entry.start] = pieces[entry] = _joined(pieces[entry], rest) if rest else pieces[entry]
        measured |= pieces
    return measured, unreadable


def _joined(first: Levels, rest: Levels) -> Levels:
    seconds = first.seconds + rest.seconds
    energy = sum(each.seconds * 10 ** (each.level_db / 10) for each in (first, rest))
    return replace(
        rest,
        seconds=seconds,
        level_db=10 * math.log10(energy / seconds),
        silent=first.silent and rest.silent,
        clipped=first.clipped or rest.clipped,
        mostly_dc=first.mostly_dc and rest.mostly_dc,
        cancels=first.cancels and rest.cancels,
    )
