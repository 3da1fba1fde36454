"""BirdNET's CSV of results. Its Raven tables and Audacity labels are read as those."""

from collections.abc import Sequence
from pathlib import Path

from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations import plain
from sonar_cls.data.annotations.labels import as_marks
from sonar_cls.data.annotations.tables import Format, Table
from sonar_cls.data.corpora.event import Event


def is_header(names: Sequence[str]) -> bool:
    return {"scientific_name", "common_name", "confidence"} <= {*names} and plain.is_header(names)


def read(path: Path, label_column: str | None) -> Table:
    return plain.read(path, label_column, usual="common_name")


def write(path: Path, events: Sequence[Event]) -> None:
    columns = ["Start (s)", "End (s)", "Scientific name", "Common name", "Confidence", "File"]
    write_table(path, columns, ([e.start, e.end, e.label, e.label, e.score, e.path] for e in as_marks(events)))


FORMAT = Format("BirdNET", lambda opening: opening.has_header(is_header), read, write)
