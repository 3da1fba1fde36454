"""The cells that CSV manifests and split files have in common, as people type them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from petl_methods import InputError

from sonar_cls.corpora.manifest import PART_SPELLINGS

# Where a table has several spellings of one column, the first here is read.
SPELLINGS = {
    "path": ("path", "file_path", "filepath", "file", "file_name", "filename"),
    "label": ("label", "class", "category", "species"),
    "split": ("split", "subset", "partition"),
    "recording": ("recording", "recording_id"),
    "vessel": ("vessel", "vessel_id", "vessel_name", "mmsi"),
    "start": ("start", "start_s", "start_(s)", "start_seconds", "start_time", "begin_time_(s)"),
    "end": ("end", "end_s", "end_(s)", "end_seconds", "end_time", "end_time_(s)"),
}
_GROUPED_OR_DECIMAL = re.compile(r"([1-9]\d{0,2})([.,])(\d{3})")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?)\s*s?", re.ASCII)


def find_columns(header: Sequence[str], spellings: Mapping[str, Sequence[str]] = SPELLINGS) -> dict[str, str]:
    """The header's name for each column that it has."""
    found = {column: [name for name in names if name in header] for column, names in spellings.items()}
    return {column: names[0] for column, names in found.items() if names}


def read_part(cell: str, where: str) -> str | None:
    """The part that a cell names; None if it is empty."""
    word = cell.strip().lower()
    if word and word not in PART_SPELLINGS:
        raise InputError(f"{where}: the split is {cell[:40]!r}. Write train, validation or test, or leave it empty.")
    return PART_SPELLINGS.get(word)


def uses_decimal_comma(rows: Iterable[Mapping[str, str]]) -> bool:
    """Whether some time in a table has a comma that can only be a decimal one, which settles what 1,234 means."""
    times = (row.get(column, "").strip() for row in rows for column in ("start", "end"))
    return any(re.fullmatch(r"[^,]*,\d+", time) and not _GROUPED_OR_DECIMAL.fullmatch(time) for time in times)


def read_times(row: Mapping[str, str], where: str, decimal_comma: bool) -> tuple[float, float | None]:
    """A row's start and end in seconds; empty cells mean the start and the end of the file."""
    start, end = (_seconds(row.get(column, ""), f"{where}: the {column}", decimal_comma) for column in ("start", "end"))
    if end is not None and end <= (start or 0.0):
        raise InputError(f"{where}: the end ({end:g} s) is not after the start ({start or 0:g} s).")
    return start or 0.0, end


def to_microseconds(seconds: float) -> float:
    """Rounded, so that a time equals itself however it was computed, typed or saved."""
    return round(seconds, 6)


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
