"""The stretch of its file that each row of a table means. A column that plainly gives times is used, or refused."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora.columns import Rows, recording_of
from sonar_cls.wording import some

Span = tuple[float, float | None]

# These come before any other spelling, and in this order.
_PREFERRED = (
    *("start", "start_s", "start_(s)", "start_seconds", "start_time", "begin_time_(s)"),
    *("end", "end_s", "end_(s)", "end_seconds", "end_time", "end_time_(s)"),
)
_COLUMN = re.compile(
    r"(?:(?:event|call|clip|segment|seg|selection|annotation|label|time|t|file(?=_?offset))_?)?"
    r"(?:(?P<start>start|begin|onset|t0|tmin)|(?P<end>end|stop|finish|tmax)|(?P<duration>duration|dur|delta_time)"
    r"|(?P<offset>offset)|(?P<vague>from|to|t1|length|len|time|timestamp|seconds|position|cent(?:er|re)))"
    r"(?:_?time)?(?:_?(?:in_)?[(\[]?(?:(?P<s>s|secs?|seconds?)|(?P<ms>ms|msec|millis|milliseconds?)"
    r"|(?P<unfit>samples?|frames?|mins?|minutes?|hours?))[)\]]?)?"
)
_FILE_OFFSET = re.compile(r"file_?offset(?:_\(?s\)?)?")
# Raven rounds File Offset to as few as three decimals, and Begin Time to nine.
_ROUNDING = 2e-3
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
        closed: How many rows had no end, and were ended where the next row of their file starts.
    """

    spans: list[Span]
    columns: tuple[str, ...]
    lengths: str | None = None
    closed: int = 0

    @property
    def notes(self) -> list[str]:
        notes = []
        if not set(self.columns) <= set(_PREFERRED):
            notes.append(f"Each row's stretch of its file is read from {' and '.join(self.columns)}.")
        if self.closed:
            notes.append(f"Rows with no end ({self.closed:,}) end where the next row of their file starts.")
        return notes


def read_times(
    path: Path, rows: Rows, lines: Sequence[int], files: Sequence[str] | None = None, *, are_events: bool = False
) -> Times:
    """Each row's start and end in its own file.

    Args:
        path: The table, for messages.
        rows: Its rows, of which there is at least one.
        lines: The line of each.
        files: The file of each. By default, as the rows name it.
        are_events: An event needs its times, and may be a point. Otherwise an empty start is the file's start, and
            an empty end is the start of the file's next row, or else the file's end.
    """
    roles = time_columns(path, rows)
    if are_events and "start" not in roles:
        raise InputError(f"{path} does not say where its events start. Name that column start, in seconds.")
    if roles.keys() <= {"duration"}:
        return Times([(0.0, None)] * len(rows), (), roles.get("duration"))
    if unfit := [column for column in roles.values() if _meaning(column)["unfit"]]:
        raise InputError(f'{path}: the column "{unfit[0]}" gives times in a unit that is not read. {_RENAME}')
    offset = _file_offset(rows) if roles.get("start") != _file_offset(rows) else None
    columns = (*roles.values(), *filter(None, [offset]))
    decimal_comma = _uses_decimal_comma(row[column] for row in rows for column in columns)
    readers = {role: _from_milliseconds if _meaning(column)["ms"] else _seconds for role, column in roles.items()}
    spans, shifts = [], []
    for row, line in zip(rows, lines, strict=True):
        where, times = f"{path}, line {line}: the", dict[str, float]()
        for role, column in roles.items():
            if role == "duration" and ("end" in times or ("end" in roles and "start" not in times)):
                continue
            if (value := readers[role](row[column], f"{where} {role}", decimal_comma)) is not None:
                times[role] = value
        start, end = _span(times, where, is_event=are_events, has_extent=len(roles) > 1)
        if offset:
            if (own_start := _seconds(row[offset], f"{where} file offset", decimal_comma)) is None:
                raise InputError(f"{where} file offset is empty. Fill it in, or delete the row.")
            shifts.append(shift := start - own_start)
            if abs(shift) >= _ROUNDING:
                start, end = own_start, end and to_microseconds(end - shift)
        spans.append((start, end))
    files = files or [(None if are_events else row.get("name")) or recording_of(row) or "" for row in rows]
    if shifts and not any(files) and max(shifts) - min(shifts) > 2 * _ROUNDING:
        raise InputError(
            f"{path} covers several recordings, since Begin Time less File Offset differs between its rows, but it "
            "does not name them. In Raven, add the measurement Begin File and save the table again."
        )
    if not offset and roles.get("start") == "begin_time_(s)" and (are_events or "selection" in rows[0]):
        _refuse_times_that_run_on(path, files, spans)
    closed = _ended_at_next(files, spans)
    return Times(closed, columns, closed=sum(one != other for one, other in zip(spans, closed, strict=True)))


def _file_offset(rows: Rows) -> str | None:
    """Raven's column of starts in each row's own file. Its Begin Time counts from the first file of a sequence."""
    return next((name for name in rows[0] if _FILE_OFFSET.fullmatch(name) and any(r[name].strip() for r in rows)), None)


def _span(times: dict[str, float], where: str, *, is_event: bool, has_extent: bool) -> Span:
    start = times.get("start", 0.0)
    end = to_microseconds(start + times["duration"]) if "duration" in times else times.get("end")
    if is_event and ("start" not in times or (has_extent and end is None)):
        raise InputError(f"{where} {'end' if 'start' in times else 'start'} is empty. Fill it in, or delete the row.")
    if end is not None and (end < start or (end == start and not is_event)):
        raise InputError(f"{where} end ({end:g} s) is not after the start ({start:g} s).")
    return start, start if is_event and end is None else end


def _starts_by_file(files: Sequence[str], spans: Sequence[Span]) -> dict[str, list[float]]:
    starts = defaultdict(list)
    for file, (start, _) in zip(files, spans, strict=True):
        starts[file].append(start)
    return {file: sorted(own) for file, own in starts.items()}


def _refuse_times_that_run_on(path: Path, files: Sequence[str], spans: Sequence[Span]) -> None:
    starts = sorted(_starts_by_file(files, spans).values())
    if len(starts) > 1 and all(earlier[-1] < later[0] for earlier, later in pairwise(starts)):
        raise InputError(
            f"{path} covers {len(starts)} recordings, and its Begin Time seems to run on from each to the next. "
            "In Raven, add the measurement File Offset and save the table again."
        )


def _ended_at_next(files: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    starts = _starts_by_file(files, spans)
    return [
        (start, starts[file][bisect_right(starts[file], start)] if end is None and start < starts[file][-1] else end)
        for file, (start, end) in zip(files, spans, strict=True)
    ]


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


def time_columns(path: Path, rows: Rows) -> dict[str, str]:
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
        if "end" not in found and "onset" in found.get("start", "") and not _FILE_OFFSET.fullmatch(offset):
            found["end"] = offset
        elif "start" not in found and found.keys() & {"end", "duration"}:
            found["start"] = offset
        elif not {"start", "end"} <= found.keys() and not ("start" in found and _FILE_OFFSET.fullmatch(offset)):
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


def ungrouped(text: str, what: str, decimal_comma: bool) -> str:
    """A number with a decimal point, and nothing between its thousands."""
    if (either := _GROUPED_OR_DECIMAL.fullmatch(text)) and (either[2] == ",") != decimal_comma:
        raise InputError(
            f"{what} {text!r} could be {either[1]}.{either[3]} or {either[1]}{either[3]}. "
            "Write every number with a decimal point and no thousands separator."
        )
    if not either and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    return text.replace(",", ".")


def _seconds(cell: str, what: str, decimal_comma: bool) -> float | None:
    if not (text := cell.strip().lower()):
        return None
    if not (match := _TIME.fullmatch(ungrouped(text, what, decimal_comma))):
        raise InputError(f"{what} is {cell[:40]!r}. Give the time into the file, as seconds (90.5) or as 0:01:30.5.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return to_microseconds(3600 * hours + 60 * minutes + seconds)
