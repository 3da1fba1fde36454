"""Detections and verdicts from files or from memory. No audio is needed."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import digest_of

from sonar_cls.data.annotations import finding, plain, read_named
from sonar_cls.data.annotations.labels import ONLY_CLASS, is_background, usual_spellings
from sonar_cls.data.annotations.namesakes import Namesakes, stem_of
from sonar_cls.data.annotations.reviews import Verdict, stamped_time
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora.columns import tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.recorders import place
from sonar_cls.results.counts.columns import MOST_DETECTIONS, Columns, read_columns
from sonar_cls.results.counts.detections import Detections, Recording, named
from sonar_cls.results.counts.misses import Heard
from sonar_cls.results.counts.sidecars import Sidecars, sidecars_of
from sonar_cls.results.survey import Survey
from sonar_cls.wording import counted, some

Given = str | Path | Iterable[Any]
_TABLE_ENDING = re.compile(r"(?:\.(?:BirdNET|Table\.?\d+)\..*|(?:[._ -](?:labels?|selections?))?\.\w+)$", re.IGNORECASE)


def read_detections(
    events: Given, time_pattern: str | None = None, group_by: str | None = None, label_column: str | None = None
) -> Detections:
    """From a table in any annotation format, a folder of them, a survey, or rows."""
    if isinstance(events, Survey) and time_pattern is None and group_by is None:
        return Detections.of(events)
    if not isinstance(events, str | Path):
        table = Columns.of(plain.read_held(Path("the list of detections"), events, label_column))
        return _joined([table], None, time_pattern, group_by)
    if not (path := Path(events).expanduser()).is_dir():
        table = _with_names(path, read_columns(path, label_column))
        detections = _joined([table], sidecars_of(path), time_pattern, group_by)
        return replace(detections, record={**detections.record, "table": path.name, "table_digest": digest_of(path)})
    kinds = {each: finding.glance(each) for each in finding.candidates_below(path, deep=True)}
    files = [f for f, (kind, opening) in kinds.items() if kind and not opening.has_header(lambda n: "decision" in n)]
    if not files:
        raise InputError(f"{path} holds no table of detections.")
    tables = {file: read_columns(file, label_column) for file in files}
    # A tool may write each recording's detections again, in a format that does not name it.
    stems = {stem_of(name) for table in tables.values() for name in table.paths}
    used = [file for file, table in tables.items() if any(table.paths) or stem_of(_recording_of(file)) not in stems]
    detections = _joined([_with_names(file, tables[file]) for file in used], None, time_pattern, group_by)
    others = sorted(each.name for each in kinds.keys() - {*used})
    notes = [f"Left out {counted(len(others), 'file')} with no detections of their own: {some(others)}."] * bool(others)
    record = {"table": f"{counted(len(used), 'table')} in {path.absolute().name}"}
    return replace(detections, notes=[*detections.notes, *notes], record=record)


def _recording_of(table: Path) -> str:
    return str(table.absolute().with_name(_TABLE_ENDING.sub("", table.name) or table.name))


def _with_names(path: Path, table: Columns) -> Columns:
    """A table that names no recording is about the one that it is named after."""
    own = _recording_of(path)
    firsts = {name or own: cells for name, cells in table.firsts.items()}
    return replace(table, paths=[name or own for name in table.paths], firsts=firsts)


def _joined(
    tables: Sequence[Columns], beside: Sidecars | None, pattern: str | None, group_by: str | None
) -> Detections:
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
    return replace(detections, effort=efforts, record=beside.record if beside else {}, notes=notes, is_whole=is_whole)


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


def read_verdicts(decisions: Given | None) -> list[Verdict]:
    """From files of decisions and the folders that hold them, or from rows."""
    given = [] if decisions is None else [decisions] if isinstance(decisions, str | Path) else list(decisions)
    if all(isinstance(each, Event) for each in given):
        return [*map(Verdict.of, given)]
    if not all(isinstance(each, str | Path) for each in given):
        tables = {(name := Path("the list of decisions")): plain.read_held(name, given, None)}
    else:
        tables = {}
        for path in (Path(each).expanduser().absolute() for each in given):
            tables |= _reviews_in(path) if path.is_dir() else {path: read_named(path, None)}
    verdicts = []
    for path, table in tables.items():
        if not table.is_review:
            raise InputError(f"{path} has no column decision. Give `decisions` what the review page saved.")
        own = [*map(Verdict.of, table.events)]
        time, name = stamped_time(path), _recording_of(path)
        verdicts += [e if e.time and e.path else replace(e, time=e.time or time, path=e.path or name) for e in own]
    return verdicts


def _reviews_in(folder: Path) -> dict[Path, Table]:
    tables = {}
    for path in filter(finding.may_be_review, finding.candidates_below(folder, deep=True)):
        kind, opening = finding.glance(path)
        # A review that cannot be read is an error, and never a file to pass over.
        if kind and (not opening.lines or opening.has_header(lambda names: "decision" in names)):
            tables[path] = kind.read(path, None)
    if not (tables := {path: table for path, table in tables.items() if table.is_review}):
        raise InputError(f"{folder} holds no decisions. Move the files that the review page saved there.")
    return tables


def read_heard(annotations: str | Path, label_column: str | None = None) -> list[Heard]:
    """Each recording that people's tables of annotations are about. It is taken to have been gone through whole."""
    path = Path(annotations).expanduser()
    files = [f for f in finding.candidates_below(path, deep=True) if finding.glance(f)[0]] if path.is_dir() else [path]
    calls: dict[str, dict[Event, None]] = {}
    spans: dict[str, list[tuple[float, float]]] = {}
    for file, table in ((file, read_named(file, label_column)) for file in files):
        spans |= (stated := getattr(table, "heard", {}))
        if stated or not (table.is_review or finding.is_detections(file, table)):
            calls |= {name: calls.get(name, {}) for name in stated or table.names or [_recording_of(file)]}
            for event in table.events:
                calls.get(event.path or _recording_of(file), {})[event] = None
    if not calls:
        raise InputError(f"{path} holds no annotations by a person, so it shows nothing of misses.")
    return [Heard(name, [*own], spans[name]) if name in spans else Heard(name, [*own]) for name, own in calls.items()]
