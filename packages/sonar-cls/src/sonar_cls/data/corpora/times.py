"""The stretch of its file that each row of a table means. A column that plainly gives times is used, or refused."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.wording import some

Span = tuple[float, float | None]

# These come before any other spelling, and in this order.
_PREFERRED = (
    *("start", "start_s", "start_(s)", "start_seconds", "start_time", "begin_time_(s)"),
    *("end", "end_s", "end_(s)", "end_seconds", "end_time", "end_time_(s)"),
)
_COLUMN = re.compile(
    r"(?:(?:event|call|clip|segment|seg|selection|annotation|label|time|t)_?)?"
    r"(?:(?P<start>start|begin|onset|t0|tmin)|(?P<end>end|stop|finish|tmax)|(?P<duration>duration|dur|delta_time)"
    r"|(?P<offset>offset)|(?P<vague>from|to|t1|length|len|time|timestamp|seconds|position|cent(?:er|re)))"
    r"(?:_?time)?(?:_?(?:in_)?[(\[]?(?:(?P<s>s|secs?|seconds?)|(?P<ms>ms|msec|millis|milliseconds?)"
    r"|(?P<unfit>samples?|frames?|mins?|minutes?|hours?))[)\]]?)?"
)
_GROUPED_OR_DECIMAL = re.compile(r"([1-9]\d{0,2})([.,])(\d{3})")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?)\s*s?", re.ASCII)
_RENAME = "Name the times in the file start and end (or duration), in seconds; if it means something else, rename it."


@dataclass(frozen=True)
class Times:
    """What a table says of time.

    Attributes:
        spans: Each row's start and end in seconds; an end of None is the end of the file.
        columns: The columns that they came from.
        lengths: The column of durations in a table that has no start or end, if there is one.
    """

    spans: list[Span]
    columns: tuple[str, ...]
    lengths: str | None

    @property
    def notes(self) -> list[str]:
        is_plain = set(self.columns) <= set(_PREFERRED)
        return [] if is_plain else [f"Each row's stretch of its file is read from {' and '.join(self.columns)}."]


def read_times(path: Path, rows: Sequence[Mapping[str, str]], lines: Sequence[int]) -> Times:
    """Empty cells mean the start and the end of the file."""
    roles = time_columns(path, rows)
    lengths = roles.pop("duration") if roles.keys() == {"duration"} else None
    if not roles:
        return Times([(0.0, None)] * len(rows), (), lengths)
    if unfit := [column for column in roles.values() if _meaning(column)["unfit"]]:
        raise InputError(f'{path}: the column "{unfit[0]}" gives times in a unit that is not read. {_RENAME}')
    decimal_comma = _uses_decimal_comma(row[column] for row in rows for column in roles.values())
    readers = {role: _from_milliseconds if _meaning(column)["ms"] else _seconds for role, column in roles.items()}
    spans = []
    for row, line in zip(rows, lines, strict=True):
        times: dict[str, float] = {}
        for role, column in roles.items():
            if role == "duration" and ("end" in times or ("end" in roles and "start" not in times)):
                continue
            if (value := readers[role](row[column], f"{path}, line {line}: the {role}", decimal_comma)) is not None:
                times[role] = value
        start = times.get("start", 0.0)
        end = to_microseconds(start + times["duration"]) if "duration" in times else times.get("end")
        if end is not None and end <= start:
            raise InputError(f"{path}, line {line}: the end ({end:g} s) is not after the start ({start:g} s).")
        spans.append((start, end))
    return Times(spans, tuple(roles.values()), None)


def require_whole_lengths(
    path: Path, column: str, cells: Sequence[str], lines: Sequence[int], files: Sequence[str]
) -> None:
    """A duration with no start either repeats the file's length, or is of a sound whose place is not given."""
    decimal_comma, meaning = _uses_decimal_comma(cells), _meaning(column)
    for cell, line, file in zip(cells, lines, files, strict=True):
        try:
            stated = _seconds(cell, column, decimal_comma)
        except InputError:
            stated = None  # Such as "NA", which marks no stretch.
        if stated is None:
            continue
        try:
            info = audiofeat.probe(file)
        except audiofeat.AudioError:
            continue  # Training and the audit name the file, together with every other unreadable one.
        unit = 1e-3 if meaning["ms"] else _seconds_in(meaning["unfit"] or "", info.sample_rate)
        rounding = unit * (1.0 if stated.is_integer() else 0.1)
        if stated * unit < 0.98 * info.seconds - max(rounding, 0.1):
            raise InputError(
                f"{path}, line {line}: the {column} is {cell.strip()}, but the file lasts {info.seconds:.4g} s and no "
                "column says where the sound starts. Add a start column, or rename this one to use whole files."
            )


def _seconds_in(unit: str, sample_rate: int) -> float:
    return {"s": 1 / sample_rate, "f": 1 / sample_rate, "m": 60.0, "h": 3600.0}.get(unit[:1], 1.0)


def _meaning(column: str) -> re.Match[str]:
    match = _COLUMN.fullmatch(column)
    assert match
    return match


def time_columns(path: Path, rows: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The column of each of start, end and duration that the table has, in that order."""
    named = [name for name in _PREFERRED if name in rows[0]]
    others = [name for name in rows[0] if name not in named and _COLUMN.fullmatch(name)]
    others = [name for name in others if any(row[name].strip() for row in rows)]
    named += sorted(others, key=lambda name: bool(_meaning(name)["unfit"]))
    found: dict[str, str] = {}
    vague = {}
    for name in named:
        role = next(role for role in ("start", "end", "duration", "offset", "vague") if _meaning(name)[role])
        if role != "vague":
            found.setdefault(role, name)
        elif all(_TIME.fullmatch(cell.replace(",", ".")) for row in rows if (cell := row[name].strip())):
            vague[_meaning(name)["vague"]] = name

    if "start" not in found and {"from", "to"} <= vague.keys():
        found["start"] = vague.pop("from")
    if "start" in found and (end := vague.pop("to", None) or vague.pop("t1", None)):
        found.setdefault("end", end)
    # An offset ends what an onset begins, and begins what a duration measures.
    if offset := found.pop("offset", None):
        if "start" in found and "end" not in found and "onset" in found["start"]:
            found["end"] = offset
        elif "start" not in found and found.keys() & {"end", "duration"}:
            found["start"] = offset
        elif not {"start", "end"} <= found.keys():
            raise InputError(f'{path}: the column "{offset}" could be where a sound starts or ends. {_RENAME}')
    for word, name in vague.items():
        has_unit = any(_meaning(name)[unit] for unit in ("s", "ms", "unfit")) or word == "seconds"
        if word in ("length", "len") and has_unit:
            found.setdefault("duration", name)
        # Otherwise a length may be a ship's, and a time the time of day.
        elif (has_unit and not found.keys() & {"start"}) or (found.keys() == {"start"} and word in ("length", "len")):
            raise InputError(f'{path}: the column "{name}" seems to give times, but not which. {_RENAME}')
    # A lone "stop" or "tmax" is as likely a station or a temperature.
    if found.keys() == {"end", "duration"} or (found.keys() == {"end"} and "end" not in found["end"]):
        raise InputError(f"{path} has {some(found.values())}, but no start. {_RENAME}")
    return {role: found[role] for role in ("start", "end", "duration") if role in found}


def unread_time_columns(columns: Iterable[str]) -> list[str]:
    """Those of some unused columns whose names are of times."""
    return [name for name in columns if _COLUMN.fullmatch(name)]


def _uses_decimal_comma(cells: Iterable[str]) -> bool:
    """Whether some time in a table has a comma that can only be a decimal one, which settles what 1,234 means."""
    times = (cell.strip() for cell in cells)
    return any(re.fullmatch(r"[^,]*,\d+", time) and not _GROUPED_OR_DECIMAL.fullmatch(time) for time in times)


def to_microseconds(seconds: float) -> float:
    """Rounded, so that a time equals itself however it was computed, typed or saved."""
    return round(seconds, 6)


def _from_milliseconds(cell: str, what: str, decimal_comma: bool) -> float | None:
    text = cell.strip().lower().removesuffix("ms").strip()
    if _GROUPED_OR_DECIMAL.fullmatch(text):
        raise InputError(f"{what} {text!r} could have a thousands separator. Write whole milliseconds without one.")
    value = _seconds(text, what, decimal_comma)
    return None if value is None else to_microseconds(value / 1000)


def _seconds(cell: str, what: str, decimal_comma: bool) -> float | None:
    text = cell.strip().lower()
    if not text:
        return None
    if (either := _GROUPED_OR_DECIMAL.fullmatch(text)) and (either[2] == ",") != decimal_comma:
        raise InputError(
            f"{what} {text!r} could be {either[1]}.{either[3]} or {either[1]}{either[3]} seconds. "
            "Write every time with a decimal point and no thousands separator."
        )
    if not either and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    match = _TIME.fullmatch(text.replace(",", "."))
    if not match:
        raise InputError(f"{what} is {cell[:40]!r}. Give the time into the file, as seconds (90.5) or as 0:01:30.5.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return to_microseconds(3600 * hours + 60 * minutes + seconds)
