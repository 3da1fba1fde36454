"""What a survey wrote beside its table: its recordings, the hours searched, and the record of how it was made."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.finding import glance
from sonar_cls.data.annotations.rows import read_numbers
from sonar_cls.data.corpora.columns import Cells, read_rows, tidy
from sonar_cls.results.counts.detections import Effort, Recording
from sonar_cls.results.findings import EPOCH
from sonar_cls.results.survey import RECORD_VERSION


class Sidecars(NamedTuple):
    """`events` is how many rows the survey wrote. `hours` has each recorder, hour, class and hours of signal."""

    recordings: list[Recording]
    events: float
    hours: list[tuple[str, int, str, float]] | None
    record: dict[str, Any]

    def efforts(self, classes: Sequence[str]) -> dict[str, Effort] | None:
        places, by_recorder = {label: place for place, label in enumerate(classes)}, defaultdict(list)
        for recorder, hour, label, hours in self.hours or ():
            by_recorder[recorder].append((hour, places[label], hours))
        efforts = {}
        for recorder, rows in by_recorder.items():
            times, labels, amounts = map(np.array, zip(*rows, strict=True))
            distinct, at = np.unique(times, return_inverse=True)
            efforts[recorder] = Effort(distinct, np.zeros((len(distinct), len(classes))))
            efforts[recorder].recorded[at, labels] = amounts
        return efforts or None


def sidecars_of(table: Path) -> Sidecars | None:
    stems = dict.fromkeys([table.stem, table.stem.removesuffix("_passages")])
    if not (stem := next((each for each in stems if _is_a_surveys(table.parent / f"{each}_files.csv")), None)):
        return None
    files, hours, record = (table.parent / f"{stem}_{ending}" for ending in ("files.csv", "hours.csv", "record.json"))
    _, rows, lines = _read(files, "path", "recorder", "clock_time", "recorded_hours", "events")
    recordings = [
        Recording(row["path"].strip(), tidy(row["recorder"]), _time(files, line, row["clock_time"]), own or 0.0)
        for row, line, own in zip(rows, lines, read_numbers(files, "recorded_hours", rows, lines), strict=True)
    ]
    events = sum(filter(None, read_numbers(files, "events", rows, lines)))
    return Sidecars(recordings, events, _hours(hours) if hours.is_file() else None, _record(record))


def _is_a_surveys(files: Path) -> bool:
    """A user may keep a list of their own under that name."""
    return files.is_file() and glance(files)[1].has_header(lambda names: "recorded_hours" in names)


def _read(path: Path, *columns: str) -> Cells:
    return read_rows(path, {*columns}.issubset, f"a survey's columns {', '.join(columns)}")


def _time(path: Path, line: int, cell: str) -> datetime | None:
    try:
        return datetime.fromisoformat(cell.strip()) if cell.strip() else None
    except ValueError:
        raise InputError(
            f"{path}, line {line}: the time is {cell[:40]!r}. Write it as 2024-06-01T05:30:00, or repeat the survey."
        ) from None


def _hours(path: Path) -> list[tuple[str, int, str, float]]:
    _, rows, lines = _read(path, "recorder", "hour", "label", "recorded_hours")
    hours, tidied, found = dict[str, int](), cache(tidy), []
    for row, line, own in zip(rows, lines, read_numbers(path, "recorded_hours", rows, lines), strict=True):
        if row["hour"] not in hours:
            time = _time(path, line, row["hour"] or "empty") or EPOCH
            hours[row["hour"]] = (time.replace(tzinfo=None) - EPOCH) // timedelta(hours=1)
        found.append((tidied(row["recorder"]), hours[row["hour"]], tidied(row["label"]), own or 0.0))
    return found


def _record(path: Path) -> dict[str, Any]:
    """A survey from before there were records has none."""
    if not path.is_file():
        return {}
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if record["format_version"] <= RECORD_VERSION:
            return record
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Repeat the survey with `overwrite`.") from error
    raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls.")
