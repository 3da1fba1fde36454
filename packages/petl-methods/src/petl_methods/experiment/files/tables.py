"""Reading CSV files as people and spreadsheets save them, and writing ones that are safe to open."""

import csv
import io
import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from petl_methods.atomic import replacing
from petl_methods.errors import InputError
from petl_methods.experiment.files.encoding import VARIABLE, stated_encoding

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
MAX_BYTES = 512 * 2**20

_NOT_ASCII = re.compile(r"[\w']{0,12}[^\x00-\x7f][^\x00-\x1f,;\"]{0,24}")
_SEPARATORS = ",;\t"
_HEADER_WITHIN_ROWS = 50
_SEPARATOR_HINT = re.compile(r'"?sep=[,;\t]?"?[,;\t]*', re.IGNORECASE)
# Leading apostrophes count, so that escaping can be undone for text that already looks escaped.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class CsvTable:
    """The rows under a header.

    Attributes:
        columns: Header names, stripped and in lower case, with "_" for spaces and hyphens.
        rows: Each row's cells by column, as text and not stripped.
        lines: The line of the file on which each row starts.
    """

    columns: tuple[str, ...]
    rows: list[dict[str, str]]
    lines: list[int]


def read_text(path: str | Path, *, max_bytes: int = MAX_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 (with its byte-order mark) or the stated `table_encoding`.

    With none stated, any other file is taken to be in Windows-1252, and a warning says so.
    """
    try:
        if Path(path).stat().st_size > max_bytes:
            raise InputError(
                f"{path} is over the limit of {max_bytes / 2**20:g} MiB for a table. Is it the right file?"
            )
        with Path(path).open("rb") as file:
            content = file.read(max_bytes)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    import charset_normalizer  # Only reading needs it.

    other = stated_encoding() or "cp1252"
    # File names and ids look like noise to the library, so its threshold for noise is lifted.
    options = {"cp_isolation": ["utf_8", "utf_16", other], "threshold": 100, "preemptive_behaviour": False}
    matches = charset_normalizer.from_bytes(content, **options)  # type: ignore[arg-type]
    # Text that is valid UTF-8 is almost never anything else, however short it is.
    match = min(matches, key=lambda each: not each.encoding.startswith("utf"), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            f'{path} is not a text file in Unicode or {other}. Give its `encoding`, or save it as "CSV UTF-8".'
        )
    if not (stated_encoding() or match.encoding.startswith("utf")) and (sample := _NOT_ASCII.search(text)):
        logger.warning(
            "%s is not in UTF-8, so it was read as Windows-1252, which gives %r. If that is garbled, state its "
            "encoding, such as cp1251, with `encoding` or the environment variable %s.",
            *(path, sample[0], VARIABLE),
        )
    return text


def read_table(
    path: str | Path,
    required: Sequence[str] | Callable[[Sequence[str]], bool],
    *,
    max_rows: int = MAX_ROWS,
    expected: str | None = None,
) -> CsvTable:
    """Read a table separated by commas, semicolons or tabs.

    Titles, blank rows, repeats of the header, empty unnamed columns and an unnamed index in front are left out.

    Args:
        path: The file.
        required: The columns that the header must have, or a test of its names (as in `CsvTable.columns`).
            This is what tells the header from a title, and one separator from another.
        max_rows: A longer table is refused.
        expected: What `required` asks for, in words, for the message when no row satisfies it.
    """
    text = read_text(path)
    separator, header_line, header = _find_header(path, text, required, expected)
    named = {index: name for index, name in enumerate(header) if name}
    if repeated := [name for name, count in Counter(named.values()).items() if count > 1]:
        raise InputError(f'{path}, line {header_line}: the column "{repeated[0]}" is repeated. Rename or delete one.')

    rows: list[dict[str, str]] = []
    lines: list[int] = []
    width = max(named) + 1
    # pandas and R write their index in front, with no name. It may hold anything, since no text can have spilt there.
    first = min(named)
    unnamed = [index for index in range(first, len(header)) if index not in named]
    for line, cells in _records(path, text, separator, after_line=header_line):
        if _repeats_header(cells, named) or _SEPARATOR_HINT.fullmatch(separator.join(cells).lstrip("\ufeff")):
            continue
        if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cell(s) under a header of {width}. "
                f"Give every column a cell, and put quotes around text that holds {separator!r}."
            )
        if spilt := [cells[index] for index in unnamed if index < len(cells) and cells[index].strip()]:
            raise InputError(
                f"{path}, line {line}: {spilt[0].strip()[:60]!r} is under a column that has no name. "
                f"Put quotes around text that holds {separator!r}, or name or delete that column."
            )
        if len(rows) == max_rows:
            raise InputError(f"{path} has more than {max_rows:,} rows, which is the limit.")
        rows.append({name: _unescape(cells[index]) for index, name in named.items()})
        lines.append(line)
    return CsvTable(tuple(named.values()), rows, lines)


def write_table(
    path: str | Path, columns: Sequence[str], rows: Iterable[Mapping[str, object] | Sequence[object]]
) -> None:
    """Write a UTF-8 CSV, whole or not at all. A row is a mapping by column, or cells in order; None is empty.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes.
    A table that is not all ASCII gets a byte-order mark, without which Excel garbles accents.
    """
    with (
        replacing(Path(path)) as temporary,
        TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="", dir=temporary.parent) as text,
    ):
        write_rows(text, columns, rows)
        text.seek(0)
        is_ascii = all(map(str.isascii, text))
        text.seek(0)
        with temporary.open("w", encoding="ascii" if is_ascii else "utf-8-sig", newline="") as file:
            shutil.copyfileobj(text, file)


def write_rows(file: IO[str], columns: Sequence[str], rows: Iterable[Mapping[str, object] | Sequence[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(as_text_cell, columns))
    for row in rows:
        writer.writerow(map(as_text_cell, [row.get(name) for name in columns] if isinstance(row, Mapping) else row))


def _column_name(cell: str) -> str:
    # Files that were joined end to end keep their byte-order marks.
    return re.sub(r"[\s-]+", "_", _unescape(cell).lstrip("\ufeff").strip().strip('"').lower())


def _repeats_header(cells: Sequence[str], named: Mapping[int, str]) -> bool:
    return all(i < len(cells) and _column_name(cells[i]) == name for i, name in named.items())


def _find_header(
    path: str | Path, text: str, required: Sequence[str] | Callable[[Sequence[str]], bool], expected: str | None
) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its names."""
    top = [
        (separator, line, [_column_name(cell) for cell in cells])
        for separator in _SEPARATORS
        for line, cells in islice(_records(path, text[: 2**16], separator, strict=False), _HEADER_WITHIN_ROWS)
        if not _SEPARATOR_HINT.fullmatch(separator.join(cells))
    ]
    if not top:
        raise InputError(f"{path} is empty.")
    accepts = required if callable(required) else set(required).issubset
    # The widest, because a title or the wrong separator can satisfy a header that needs only one column.
    top.sort(key=lambda row: (-sum(map(bool, row[2])), row[1]))
    for separator, line, names in top:
        if any(names) and accepts([name for name in names if name]):
            return separator, line, names
    expected = expected or ("the expected columns" if callable(required) else f"the columns {', '.join(required)}")
    _, line, names = top[0]
    raise InputError(
        f"{path} has no header with {expected}: line {line} reads {', '.join(names)[:120]!r}. "
        "Name the columns in a row at the top, separated by commas, semicolons or tabs."
    )


def _records(
    path: str | Path, text: str, separator: str, *, after_line: int = 0, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row that is not blank."""
    reader = csv.reader(islice(io.StringIO(text, newline=""), after_line, None), delimiter=separator, strict=strict)
    line = after_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = after_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Close the quote that opens there, and double any quote inside it."
        ) from error


def as_text_cell(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
