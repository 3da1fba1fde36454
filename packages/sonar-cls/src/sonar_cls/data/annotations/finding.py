"""The tables of events in a folder, told from detectors' outputs and from files that are about something else."""

import os
from collections.abc import Iterator
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import format_of
from sonar_cls.data.annotations.rows import path_column
from sonar_cls.data.annotations.tables import Format, Opening, Table

_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".selections"}


def candidates_below(folder: Path, deep: bool) -> Iterator[Path]:
    """Text files, at any depth if `deep`, except in hidden folders and in runs."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in seen or ("run.json" in files and Path(parent) != folder):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if deep and not name.startswith((".", "__MACOSX", "@", "$")))
        for name in sorted(files):
            if Path(name).suffix.lower() in _SUFFIXES and not name.startswith((".", "~$")):
                yield Path(parent, name)


def glance(path: Path) -> tuple[Format | None, Opening]:
    """The format of a file that nobody named, which may be anything."""
    try:
        opening = Opening.of(path)
    except InputError:
        return None, Opening((), ())
    return format_of(opening), opening


def names_recordings(opening: Opening) -> bool:
    return opening.has_header(lambda names: len(names) > 1 and path_column(names) is not None)


def is_own_table(opening: Opening) -> bool:
    """Whether it is the product's table of predictions, of outcomes or of a split, all of which have times."""
    names = {*opening.headers[0]} if opening.headers else set()
    return bool(names & {"predicted", "outcome"}) or {"split", "format_version"} <= names


def is_detections(table: Table) -> bool:
    """A detector gives every event a probability, where a person gives none, or a grade."""
    if table.is_review:
        return False
    if not table.events:
        return bool({"score", "probability"} & {*table.columns}) or {"common_name", "confidence"} <= {*table.columns}
    scores = {event.score for event in table.events}
    return all(score is not None and 0 <= score <= 1 for score in scores) and not scores <= {0, 1}


def is_written_beside(path: Path, outputs: list[Path]) -> bool:
    """Whether it lies in OUT_annotations, for one of the product's tables OUT.csv."""
    return any(path.is_relative_to(each.with_name(f"{each.stem}_annotations")) for each in outputs)
