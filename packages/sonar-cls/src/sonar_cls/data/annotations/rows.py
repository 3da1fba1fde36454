"""The cells that annotation formats have in common: times, frequencies, scores and the names of recordings."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations.tables import NUMBER
from sonar_cls.data.corpora.columns import Rows, find_columns, recording_of, tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import read_times, ungrouped

_SCORES = ("score", "confidence", "probability", "prob")
_BAND = re.compile(
    r"(?:f|freq|frequency)?[_.]?(?:(?P<low>low|lower|min|bottom)|high|upper|max|top)[_.]?(?P<named>f|freq|frequency)?"
    r"[_.]?\(?(?P<unit>k?hz)?\)?"
)
_DECIMAL_COMMA = re.compile(r" *(?:(?:0|\d{4,}|\d{1,3}[.\s]\d{3}),\d+|\d+,(?:\d\d?|\d{4,})) *")
_NOT_GIVEN = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


def score_column(columns: Sequence[str], rows: Rows) -> str | None:
    """Not a confidence that is given in words."""
    name = find_columns(columns, {"score": _SCORES}).get("score")
    return name if name and any(re.fullmatch(f"{NUMBER} ?%?", row[name].strip()) for row in rows) else None


def band_columns(columns: Sequence[str]) -> dict[str, str]:
    """The columns of "low" and "high". Raven's Max Freq is the loudest, so High Freq comes before it."""
    found: dict[str, str] = {}
    for name in sorted(columns, key=lambda name: "max" in name or "min" in name):
        if _BAND.fullmatch(name) and (name in ("low", "high") or "f" in name or "hz" in name):
            found.setdefault("low" if re.search("low|min|bottom", name) else "high", name)
    return found if len(found) == 2 else {}


def read_numbers(path: Path, column: str | None, rows: Rows, lines: Sequence[int]) -> list[float | None]:
    """Frequencies in hertz, or scores."""
    if column is None:
        return [None] * len(rows)
    # Any number in the table may settle what 1,234 means.
    has_decimal_comma = any("," in cell and _DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row.values())
    numbers: list[float | None] = []
    for row, line in zip(rows, lines, strict=True):
        cell, where = row[column].strip().lower(), f"{path}, line {line}: the {column}"
        if cell in _NOT_GIVEN:
            numbers.append(None)
            continue
        text = ungrouped(re.sub(r"\s*(?:%|k?hz)$", "", cell), where, has_decimal_comma)
        if not re.fullmatch(NUMBER, text) or math.isinf(value := float(text)):
            raise InputError(f"{where} is {cell[:40]!r}. Write a plain number, or nothing.")
        numbers.append(value / 100 if cell.endswith("%") else value * 1000 if "khz" in cell + column else value)
    return numbers


def read_channels(rows: Rows) -> list[int | None]:
    """Counted from 0. Tables count from 1 as Raven does, except Kaleidoscope's and any that has a channel 0."""
    numbers = [int(cell) if (cell := row.get("channel", "").strip()).isdecimal() else None for row in rows]
    first = 0 if 0 in numbers or "in_file" in rows[0] else 1
    return [None if number is None else number - first for number in numbers]


def read_events(path: Path, rows: Rows, lines: Sequence[int], label_column: str | None) -> list[Event]:
    """An event for each row, with whatever else its columns give."""
    if not rows:
        return []
    columns, spans = list(rows[0]), read_times(path, rows, lines, are_events=True).spans
    band = band_columns(columns)
    lows, highs, scores = (
        read_numbers(path, column, rows, lines)
        for column in (band.get("low"), band.get("high"), score_column(columns, rows))
    )
    events = []
    for row, (start, end), low, high, score, channel in zip(
        rows, spans, lows, highs, scores, read_channels(rows), strict=True
    ):
        # Audacity writes -1 for no frequency, and others 0 to 0.
        low, high = (None if each is None or each < 0 or low == high == 0 else each for each in (low, high))
        if low is not None and high is not None and low > high:
            low, high = high, low
        label = tidy(row[label_column]) if label_column else ""
        events.append(Event(start, end or start, label, low, high, score, recording_of(row), channel=channel))
    return events


def without_total(rows: Sequence[dict[str, str]], lines: Sequence[int]) -> tuple[list[dict[str, str]], list[int]]:
    """A spreadsheet's row of sums is no event."""
    last = next((cell.strip().lower() for row in rows[-1:] for cell in row.values() if cell.strip()), "")
    count = len(rows) - (last.rstrip(":") in ("total", "totals", "grand total", "sum"))
    return list(rows[:count]), list(lines[:count])


def details_of(path: Path, rows: Rows, lines: Sequence[int]) -> dict[str, list[tuple[int, dict[str, str]]]]:
    """The rows of each recording that is named. If any row names one, all must."""
    details = defaultdict(list)
    for row, line in zip(rows, lines, strict=True):
        details[recording_of(row) or ""].append((line, dict(row)))
    if (unnamed := details.get("")) and len(details) > 1:
        raise InputError(f"{path}, line {unnamed[0][0]}: the recording's name is empty. Fill it in, or delete the row.")
    return dict(details)
