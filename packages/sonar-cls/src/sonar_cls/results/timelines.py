"""What a classifier heard in many files, as tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonar_cls.models.timeline import Timeline

FILE_COLUMNS = ("path", "predicted", "probability", "segments", "error", "notes")


@dataclass(frozen=True)
class Timelines:
    """What `predict` heard. Iterating gives the rows of its CSV, so `pandas.DataFrame` takes it.

    Attributes:
        timelines: Of each file that could be read, in order.
        failures: What went wrong with each file that could not be read, or whose annotations could not be written.
        notes: Sentences on what was repaired in each file, or is lacking from it.
    """

    timelines: Sequence[Timeline]
    failures: Mapping[Path, str]
    notes: Mapping[Path, Sequence[str]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return ({name: _rounded(cell) for name, cell in row.items()} for each in self.timelines for row in each)

    def files(self) -> Iterator[dict[str, Any]]:
        """A row for each file, with its verdict or why it has none."""
        verdicts: dict[Path, tuple[object, ...]] = {
            each.path: (each.verdict, _rounded(each.confidence), len(each.starts)) for each in self.timelines
        }
        verdicts |= {file: (None, None, 0) for file in self.failures if file not in verdicts}
        for file, verdict in verdicts.items():
            cells = (str(file), *verdict, self.failures.get(file), " ".join(self.notes.get(file, ())))
            yield dict(zip(FILE_COLUMNS, cells, strict=True))


def _rounded(cell: str | float) -> str | float | None:
    return cell if isinstance(cell, str) else None if math.isnan(cell) else round(cell, 6)
