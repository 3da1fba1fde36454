"""One table of detections as arrays. A tidy CSV is streamed, since a million rows as objects take gigabytes."""

import csv
import math
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from pathlib import Path

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import as_text_cell

from sonar_cls.data.annotations import birdnet, read_named
from sonar_cls.data.annotations.labels import with_unknowns
from sonar_cls.data.annotations.rows import band_columns
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.tables import Opening, Table
from sonar_cls.data.corpora.columns import column_name, file_columns, tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import unread_time_columns
from sonar_cls.results.counts.detections import Recording

MOST_DETECTIONS = 10_000_000
# A smaller table takes the usual reader a moment.
STREAMED_BYTES = 2**20
NUMBERS = ("start", "end", "score", "low", "high")
# Only a table of passages has this column.
CLOSEST = "closest_approach"


@dataclass(frozen=True)
class Columns:
    """`numbers` is (n, 5), as `NUMBERS` names them. `path` and `label` are (n,) indices into `paths` and `labels`.

    `firsts` has the cells of each path's first row. `stated` is as `Detections` has it.
    """

    paths: list[str]
    labels: list[str]
    path: np.ndarray
    label: np.ndarray
    numbers: np.ndarray
    firsts: dict[str, dict[str, str]]
    stated: np.ndarray | None = None

    @classmethod
    def of(cls, table: Table) -> "Columns":
        events = [each for each in on_channel(table.events, None) if each.status != "absent"]
        paths, labels = dict.fromkeys(table.names, 0), dict[str, int]()
        paths = {path: place for place, path in enumerate([*paths | {each.path or "": 0 for each in events}])}
        label = [labels.setdefault(each.label, len(labels)) for each in events]
        numbers = np.array([[getattr(each, name) for name in NUMBERS] for each in events], float).reshape(-1, 5)
        firsts = {name: rows[0][1] for name, rows in table.details.items()}
        path = np.array([paths[each.path or ""] for each in events], int)
        return cls([*paths], [*labels], path, np.array(label, int), numbers, firsts, _stated(table, events))


def holds_passages(path: Path) -> bool:
    return path.is_file() and Opening.of(path).has_header(lambda names: CLOSEST in names)


def _stated(table: Table, events: Sequence[Event]) -> np.ndarray | None:
    """A passage is listed under the recording of its closest approach, but may begin and end in others."""
    if CLOSEST not in table.columns:
        return None
    times = {}
    for name, row in ((name, row) for name, own in table.details.items() for _, row in own):
        with suppress(ValueError, KeyError):
            clocks = (datetime.fromisoformat(row[column].strip()) for column in ("clock_time", "end_time"))
            times[name, float(row["start"].replace(",", "."))] = [Recording("", clock=each).began for each in clocks]
    return np.array([times.get((e.path or "", e.start), [math.nan] * 2) for e in events]).reshape(-1, 2)


def read_columns(path: Path, label_column: str | None) -> Columns:
    # Whatever is not plain is left to the usual reader, which either understands it or says what is wrong.
    with suppress(ValueError, LookupError, OSError, StopIteration, csv.Error):
        if label_column is None and path.stat().st_size >= STREAMED_BYTES:
            return _streamed(path)
    if (table := read_named(path, label_column)).is_review:
        raise InputError(f"{path} holds verdicts. Give the table of detections first, and this one as `decisions`.")
    return Columns.of(table)


def _streamed(path: Path) -> Columns:
    paths: dict[str, int] = {}
    labels: dict[str, int] = {}
    indices, numbers, firsts = array("q"), array("d"), {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file, strict=True)
        header = [*map(column_name, next(rows))]
        names, figures, site = _getters(header)
        for row in filter(None, rows):
            name, label = names(row)
            if name not in paths:
                paths[name], firsts[name] = len(paths), dict(zip(header, row, strict=True))
            if len(row) != len(header) or (site and firsts[name]["site"] != row[site[0]]):
                raise ValueError
            row.append("")
            indices.extend((paths[name], labels.setdefault(label, len(labels))))
            numbers.extend([float(cell) if cell else math.nan for cell in figures(row)])
            if len(indices) > 2 * MOST_DETECTIONS:
                break
    values = np.frombuffer(numbers).reshape(-1, 5)
    is_plain = all(
        each.isprintable() and each == each.strip() != "" and as_text_cell(each.lstrip("'")) == each
        for each in [*paths, *labels]
    )
    if not (is_plain and ((values[:, 0] >= 0) & (values[:, 1] >= values[:, 0])).all() and not np.isinf(values).any()):
        raise ValueError
    values[:, :2] = values[:, :2].round(6)
    values[(values[:, 3:] == 0).all(axis=1) | (values[:, 3:] < 0).any(axis=1), 3:] = math.nan
    tidied = [each.label for each in with_unknowns([Event(0, 0, tidy(label)) for label in labels])]
    of_path, of_label = np.frombuffer(indices, np.int64).reshape(-1, 2).T
    return Columns([*paths], tidied, of_path, of_label, values, firsts)


def _getters(header: Sequence[str]) -> tuple[itemgetter, itemgetter, list[int]]:
    """For the recording and the class, and for `NUMBERS`; and the place of a column `site`. Only for known headers."""
    start, end = times = unread_time_columns(header)
    (file,), band = file_columns(header), band_columns(header)
    is_known = times in (["start", "end"], ["start_(s)", "end_(s)"]) and len({*header}) == len(header)
    if not is_known or {*header} & {"decision", "channel", CLOSEST} or "khz" in "".join(band.values()):
        raise ValueError
    label, score = ("common_name", "confidence") if birdnet.is_header(header) else ("label", "score")
    band_places = (header.index(band[each]) if band else -1 for each in ("low", "high"))
    figures = itemgetter(*map(header.index, (start, end, score)), *band_places)
    return itemgetter(*map(header.index, (file, label))), figures, [header.index("site")] if "site" in header else []
