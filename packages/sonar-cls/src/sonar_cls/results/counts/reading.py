"""Detections and verdicts from files or from memory. No audio is needed."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import digest_of

from sonar_cls.data.annotations import finding, plain, read_named
from sonar_cls.data.annotations.namesakes import stem_of
from sonar_cls.data.annotations.reviews import Verdict, stamped_time
from sonar_cls.data.annotations.tables import Table
from sonar_cls.data.corpora.event import Event
from sonar_cls.results.counts.columns import Columns, read_columns
from sonar_cls.results.counts.detections import Detections
from sonar_cls.results.counts.joining import joined
from sonar_cls.results.counts.misses import Heard
from sonar_cls.results.counts.sidecars import sidecars_of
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
        return joined([table], None, time_pattern, group_by)
    if not (path := Path(events).expanduser()).is_dir():
        table = _with_names(path, read_columns(path, label_column))
        detections = joined([table], sidecars_of(path), time_pattern, group_by)
        return replace(detections, record={**detections.record, "table": path.name, "table_digest": digest_of(path)})
    kinds = {each: finding.glance(each) for each in finding.candidates_below(path, deep=True)}
    files = [f for f, (kind, opening) in kinds.items() if kind and not opening.has_header(lambda n: "decision" in n)]
    if not files:
        raise InputError(f"{path} holds no table of detections.")
    tables = {file: read_columns(file, label_column) for file in files}
    # A tool may write each recording's detections again, in a format that does not name it.
    stems = {stem_of(name) for table in tables.values() for name in table.paths}
    used = [file for file, table in tables.items() if any(table.paths) or stem_of(_recording_of(file)) not in stems]
    detections = joined([_with_names(file, tables[file], True) for file in used], None, time_pattern, group_by)
    others = sorted(each.name for each in kinds.keys() - {*used})
    notes = [f"Left out {counted(len(others), 'file')} with no detections of their own: {some(others)}."] * bool(others)
    record = {"table": f"{counted(len(used), 'table')} in {path.absolute().name}"}
    return replace(detections, notes=[*detections.notes, *notes], record=record)


def _recording_of(table: Path) -> str:
    return str(table.absolute().with_name(_TABLE_ENDING.sub("", table.name) or table.name))


def _with_names(path: Path, table: Columns, is_one_of_many: bool = False) -> Columns:
    """A table that names no recording is about the one that it is named after.

    Among the tables of several sites, a bare name is of a recording at its own table's site.
    """

    def whole(name: str) -> str:
        is_bare = is_one_of_many and not re.search(r"[\\/]", name)
        return _recording_of(path) if not name else str(path.absolute().parent / name) if is_bare else name

    firsts = {whole(name): cells for name, cells in table.firsts.items()}
    return replace(table, paths=[*map(whole, table.paths)], firsts=firsts)


def read_verdicts(decisions: Given | None) -> list[Verdict]:
    """From files of decisions and the folders that hold them, or from rows."""
    given: list[Any] = (
        [] if decisions is None else [decisions] if isinstance(decisions, str | Path) else list(decisions)
    )
    if all(isinstance(each, Event) for each in given):
        return [*map(Verdict.of, given)]
    if not all(isinstance(each, str | Path) for each in given):
        tables = {(title := Path("the list of decisions")): plain.read_held(title, given, None)}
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
