"""The tables of events in a folder, told from detectors' outputs and from files that are about something else."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import database, format_of, opening_of
from sonar_cls.data.annotations.labels import AUTOMATIC_LABELS
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.columns import file_columns

_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".selections", database.SUFFIX}
_BIRDNET_NAME = re.compile(r"\.BirdNET\.|^BirdNET_", re.IGNORECASE)


def candidates_below(folder: Path, deep: bool) -> Iterator[Path]:
    """Text files and databases, at any depth if `deep`, except in hidden folders and in runs."""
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
        opening = opening_of(path)
    except InputError:
        return None, Opening((), ())
    return format_of(opening), opening


def may_be_review(path: Path) -> bool:
    """From its first bytes alone, since it may be one of thousands of large tables. UTF-16 has a zero after each."""
    with suppress(OSError), path.open("rb") as file:
        return database.is_database(path) or b"decision" in file.read(2**12).replace(b"\0", b"").lower()
    return False


def names_recordings(opening: Opening) -> bool:
    return opening.has_header(lambda names: len(names) > 1 and bool(file_columns(names)))


def is_own_table(opening: Opening) -> bool:
    """Whether it is the product's table of predictions, of outcomes or of a split, all of which have times."""
    names = {*opening.headers[0]} if opening.headers else set()
    return bool(names & {"predicted", "outcome"}) or {"split", "format_version"} <= names


def is_known_detectors(path: Path, table: Table) -> bool:
    """Whether BirdNET or Kaleidoscope wrote it, and no person has labelled it since. It may hold no finds at all."""
    columns = {*table.columns}
    if table.is_review:
        return False
    if columns & AUTOMATIC_LABELS:
        return table.label_column in (*AUTOMATIC_LABELS, None)
    has_columns = {"common_name", "confidence"} <= columns and bool(columns & {"species_code", "scientific_name"})
    is_scored = all(event.score is not None and event.score <= 1 for event in table.events)
    return is_scored and (has_columns or bool(_BIRDNET_NAME.search(path.name)))


def is_detections(path: Path, table: Table) -> bool:
    """A detector gives every event a probability or a logit, where a person gives none, or a grade."""
    if table.is_review:
        return False
    if is_known_detectors(path, table):
        return True
    columns, scores = {*table.columns}, [event.score for event in table.events if event.score is not None]
    if not table.events:
        return bool({"score", "probability"} & columns)
    is_ours = {"probability", "begin_path"} <= columns or {"score", "clock_time"} <= columns
    are_probabilities = all(0 <= score <= 1 for score in scores) and not {*scores} <= {0, 1}
    are_finer_than_grades = any(score % 0.5 for score in scores)
    return len(scores) == len(table.events) and (is_ours or are_probabilities or are_finer_than_grades)


def is_written_beside(path: Path, is_output: Callable[[Path], bool]) -> bool:
    """Whether it lies in OUT_annotations, for one of the product's tables OUT.csv."""
    folders = (str(folder) for folder in path.parents if folder.name.endswith("_annotations"))
    return any(is_output(Path(f"{folder.removesuffix('_annotations')}.csv")) for folder in folders)
