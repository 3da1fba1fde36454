"""The cells that annotation formats have in common: times, frequencies, scores and the names of recordings."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations.tables import NUMBER
from sonar_cls.data.corpora.columns import SPELLINGS, find_columns, tidy
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.times import _GROUPED as GROUPED
from sonar_cls.data.corpora.times import _GROUPED_OR_DECIMAL as GROUPED_OR_DECIMAL
from sonar_cls.data.corpora.times import read_times
from sonar_cls.data.corpora.times import time_columns as time_columns

Rows = Sequence[Mapping[str, str]]

_PATHS = (
    *("begin_path", "begin_file", *SPELLINGS["path"], "audiofilename", "audio_file", "audio_path", "audio"),
    *("audio_filename", "sound.files", "sound_file", "soundfile", "wav", "wav_file", "wavfile", "in_file", "fname"),
    *SPELLINGS["recording"],
)
_SCORES = ("score", "confidence", "probability", "prob")
_BAND = re.compile(
    r"(?:f|freq|frequency)?[_.]?(?:(?P<low>low|lower|min|bottom)|high|upper|max|top)[_.]?(?P<named>f|freq|frequency)?"
    r"[_.]?\(?(?P<unit>k?hz)?\)?"
)
_DECIMAL_COMMA = re.compile(r" *(?:(?:0|\d{4,}|\d{1,3}[.\s]\d{3}),\d+|\d+,(?:\d\d?|\d{4,})) *")
_NOT_GIVEN = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


def path_column(columns: Sequence[str]) -> str | None:
    return next((name for name in _PATHS if name in columns), None)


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


def read_spans(path: Path, rows: Rows, lines: Sequence[int]) -> list[tuple[float, float]]:
    """Each row's start and end. A point, or any row of a table that has only starts, ends where it starts."""
    if not rows:
        return []
    roles = time_columns(path, rows)
    if "start" not in roles:
        raise InputError(f"{path} does not say where its events start. Name that column start, in seconds.")
    extents = [roles[role] for role in ("end", "duration") if role in roles]
    times = []
    for row, line in zip(rows, lines, strict=True):
        cells = {name: row[name].strip() for name in roles.values()}
        start = cells[roles["start"]]
        if not start or (extents and not any(cells[name] for name in extents)):
            missing = "end" if start else "start"
            raise InputError(f"{path}, line {line}: the {missing} is empty. Fill it in, or delete the row.")
        extent = next((name for name in extents if cells[name]), None)
        is_point = extent and _same(cells[extent], start if extent == roles.get("end") else "0")
        times.append({role: "" if is_point and role != "start" else cells[name] for role, name in roles.items()})
    # Under names that keep each column's unit, and its role even if every cell of it is now empty.
    named = [{_plain_name(role, roles[role]): cell for role, cell in row.items()} for row in times]
    return [(start, start if end is None else end) for start, end in read_times(path, named, lines).spans]


def _plain_name(role: str, column: str) -> str:
    unit = re.search(r"(ms|msec|millis|milliseconds?|samples?|frames?|(?<!t)mins?|minutes?|hours?)[)\]]?$", column)
    return f"{role}_{unit[1]}" if unit else role


def _same(one: str, other: str) -> bool:
    if re.fullmatch(NUMBER, one) and re.fullmatch(NUMBER, other):
        return round(float(one.replace(",", ".")), 6) == round(float(other.replace(",", ".")), 6)
    return one == other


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
        text = re.sub(r"\s*(?:%|k?hz)$", "", cell)
        if either := GROUPED_OR_DECIMAL.fullmatch(text):
            if (either[2] == ",") != has_decimal_comma:
                raise InputError(
                    f"{where} {cell!r} could have a decimal mark or a thousands separator. "
                    "Write every number with a decimal point and no separator."
                )
        elif grouped := GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        if not re.fullmatch(NUMBER, text) or math.isinf(value := float(text.replace(",", "."))):
            raise InputError(f"{where} is {cell[:40]!r}. Write a plain number, or nothing.")
        numbers.append(value / 100 if cell.endswith("%") else value * 1000 if "khz" in cell + column else value)
    return numbers


def read_events(
    path: Path, rows: Rows, lines: Sequence[int], spans: Sequence[tuple[float, float]], label_column: str | None
) -> list[Event]:
    """An event for each row, with whatever else its columns give."""
    columns = list(rows[0]) if rows else []
    band = band_columns(columns)
    lows, highs, scores = (
        read_numbers(path, column, rows, lines)
        for column in (band.get("low"), band.get("high"), score_column(columns, rows))
    )
    events = []
    for row, span, low, high, score in zip(rows, spans, lows, highs, scores, strict=True):
        # Audacity writes -1 for no frequency, and others 0 to 0.
        low, high = (None if each is None or each < 0 or low == high == 0 else each for each in (low, high))
        if low is not None and high is not None and low > high:
            low, high = high, low
        label = tidy(row[label_column]) if label_column else ""
        events.append(Event(*span, label, low, high, score, recording_of(row)))
    return events


def without_total(rows: Sequence[dict[str, str]], lines: Sequence[int]) -> tuple[list[dict[str, str]], list[int]]:
    """A spreadsheet's row of sums is no event."""
    last = next((cell.strip().lower() for row in rows[-1:] for cell in row.values() if cell.strip()), "")
    count = len(rows) - (last.rstrip(":") in ("total", "totals", "grand total", "sum"))
    return list(rows[:count]), list(lines[:count])


def recording_of(row: Mapping[str, str]) -> str | None:
    return next((cell for name in _PATHS if (cell := row.get(name, "").strip())), None)


def details_of(path: Path, rows: Rows, lines: Sequence[int]) -> dict[str, list[tuple[int, dict[str, str]]]]:
    """The rows of each recording that is named. If any row names one, all must."""
    details = defaultdict(list)
    for row, line in zip(rows, lines, strict=True):
        details[recording_of(row) or ""].append((line, dict(row)))
    if (unnamed := details.get("")) and len(details) > 1:
        raise InputError(f"{path}, line {unnamed[0][0]}: the recording's name is empty. Fill it in, or delete the row.")
    return dict(details)
