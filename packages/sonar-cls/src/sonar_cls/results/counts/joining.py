"""From tables, and what lies beside them, to detections with their recorders, clocks and effort."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.labels import ONLY_CLASS, is_background, usual_spellings
from sonar_cls.data.annotations.namesakes import Namesakes
from sonar_cls.data.corpora.columns import tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.recorders import place
from sonar_cls.results.counts.columns import MOST_DETECTIONS, Columns
from sonar_cls.results.counts.detections import Detections, Recording, named
from sonar_cls.results.counts.sidecars import Sidecars
from sonar_cls.wording import counted


def joined(tables: Sequence[Columns], beside: Sidecars | None, pattern: str | None, group_by: str | None) -> Detections:
    notes = []
    paths = {path: at for at, path in enumerate(dict.fromkeys(path for each in tables for path in each.paths))}
    labels = {name: at for at, name in enumerate(dict.fromkeys(name for each in tables for name in each.labels))}
    path = np.concatenate([np.array([paths[name] for name in each.paths], int)[each.path] for each in tables])
    label = np.concatenate([np.array([labels[name] for name in each.labels], int)[each.label] for each in tables])
    numbers = np.vstack([each.numbers for each in tables])
    if len(numbers) > MOST_DETECTIONS:
        raise InputError(f"There are over {MOST_DETECTIONS:,} detections, which is the limit. Count each site apart.")
    spellings = usual_spellings(Event(0, 0, name) for name in labels)
    names = [spellings.get(name, name) or ("unknown" if len(labels) > 1 else ONLY_CLASS) for name in labels]
    sought = (
        {label for _, _, label, _ in beside.hours or ()} | {*beside.record.get("thresholds", ())} if beside else set()
    )
    # BirdNET writes "nocall" for a file in which it found nothing.
    classes = sorted({name for name in names if not is_background(name)} | sought)
    label = np.array([classes.index(name) if name in classes else -1 for name in names], int)[label]

    found = [Namesakes([each.path for each in beside.recordings]).find] if beside else []
    places = [find(name)[0] for find in found for name in paths]
    if beside and None in places:
        notes.append("The table has recordings that its list of files lacks, so the effort beside it is not used.")
        beside = None
    if beside:
        recordings, path = _replaced(beside.recordings, pattern, group_by), np.array(places, int)[path]
    else:
        starts = dict(zip(path[::-1].tolist(), numbers[::-1, 0].tolist(), strict=True))
        firsts = {name: cells for each in tables for name, cells in each.firsts.items()}
        placed = _replaced([*map(Recording, paths)], pattern, group_by, is_placed=False)
        recordings = [_as_stated(e, firsts.get(e.path, {}), starts.get(at, 0), group_by) for at, e in enumerate(placed)]

    order = np.lexsort((numbers[:, 1], label, numbers[:, 0], path))
    is_repeat = np.ones(len(order), bool)
    for values in (path, label, numbers[:, 0], numbers[:, 1]):
        is_repeat &= np.diff(values[order], prepend=np.nan) == 0
    if repeats := int((is_repeat & (label[order] >= 0)).sum()):
        notes.append(f"Left out {counted(repeats, 'repeated detection')}.")
    if not (is_whole := not beside or beside.events <= len(order)):
        notes.append("Rows were taken out of the survey's table, so periods without detections have no row.")
    kept = order[~is_repeat & (label[order] >= 0)]
    start, end, score = (numbers[kept, column] for column in range(3))
    detections = Detections(named(recordings), classes, path[kept], start, end, label[kept], score, numbers[kept, 3:])
    efforts = beside.efforts(classes) if beside and pattern is None and group_by is None else None
    efforts = efforts if efforts and efforts.keys() <= {*detections.recorders} else None
    stated = None
    if len(passages := [each.stated for each in tables if each.stated is not None]) == len(tables):
        stated, own = np.vstack(passages)[kept], detections.times
        if pattern is not None:
            # The survey may have read the recordings' names otherwise.
            stated[(stated[:, 0] > own[:, 1]) | (stated[:, 1] < own[:, 0])] = np.nan
        elif unread := int((np.isnan(stated[:, 0]) & ~np.isnan(own[:, 0])).sum()):
            notes.append(
                f"The clock_time or end_time of {counted(unread, 'passage')} is not written as 2024-06-01T05:30:00, "
                "so only the part in the recording of the closest approach is counted."
            )
    record = beside.record if beside else {}
    return replace(detections, effort=efforts, record=record, notes=notes, stated=stated, is_whole=is_whole)


def _replaced(
    recordings: list[Recording], pattern: str | None, group_by: str | None, is_placed: bool = True
) -> list[Recording]:
    """With the clocks and recorders that their names give, unless a survey has placed them as they are wanted."""
    if is_placed and pattern is None and group_by is None:
        return recordings
    files = [Path(each.path.replace("\\", "/")) for each in recordings]
    origins = place(files, pattern, group_by) if files else {}
    return [
        replace(each, recorder=origin.recorder, clock=each.clock if is_placed and pattern is None else origin.clock)
        for each, origin in zip(recordings, map(origins.__getitem__, files), strict=True)
    ]


def _as_stated(recording: Recording, cells: dict[str, str], start: float, group_by: str | None) -> Recording:
    """A table's own columns say more than a file's name does."""
    if group_by is None and (recorder := tidy(cells.get("recorder", "")) or tidy(cells.get("site", ""))):
        recording = replace(recording, recorder=recorder)
    with suppress(ValueError, OverflowError):
        clock = datetime.fromisoformat(cells.get("clock_time", "").strip()) - timedelta(seconds=start)
        recording = replace(recording, clock=recording.clock or clock)
    return recording
