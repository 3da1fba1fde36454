"""What an annotation format is given, and what it provides."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from petl_methods.experiment.files import as_text_cell, read_text

from sonar_cls.data.corpora.columns import column_name
from sonar_cls.data.corpora.event import Event

NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_HEADER_WITHIN_LINES = 50
_TAB_CELL = re.compile(r'(?:^|(?<=\t))(?:"((?:[^"]|"")*)"(?=\t|$)|([^\t]*))')


@dataclass(frozen=True)
class Opening:
    """The first lines of a file that are not blank, and each split into column names as if it were the header."""

    lines: tuple[str, ...]
    headers: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, path: Path) -> "Opening":
        lines = tuple(line for _, line in islice(lines_of(path), _HEADER_WITHIN_LINES))
        return cls(lines, tuple(tuple(filter(None, map(column_name, re.split("[,;\t]", line)))) for line in lines))

    def has_header(self, accepts: Callable[[Sequence[str]], bool]) -> bool:
        return any(map(accepts, self.headers))


@dataclass(frozen=True)
class Table:
    """What one file of annotations says.

    Attributes:
        events: In the file's order.
        label_column: Where the labels came from, if the format has a choice.
        details: The line and cells of each row, with an event or without, by the recording that it names, or "".
        columns: The header, if there is one.
        is_review: Whether it holds decisions on detections, which say nothing of the time between them.
        is_as_played: Whether its tool plays a time-expanded file slowly, and counts in that time.
    """

    events: list[Event]
    label_column: str | None = None
    details: dict[str, list[tuple[int, dict[str, str]]]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    is_review: bool = False
    is_as_played: bool = False

    @property
    def names(self) -> list[str]:
        """The recordings, as the table spells them."""
        return [name for name in self.details if name]


@dataclass(frozen=True)
class Format:
    """A kind of annotation file that is recognised without being named.

    Attributes:
        name: What messages call it.
        recognises: Whether a file that opens so is of this kind.
        read: From a path and the user's choice of label column.
        write: Events to a path, as far as the format can hold them.
    """

    name: str
    recognises: Callable[[Opening], bool]
    read: Callable[[Path, str | None], Table]
    write: Callable[[Path, Sequence[Event]], None]


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that holds more than separators, with its number."""
    lines = enumerate(re.split(r"\r\n?|\n", read_text(path)), 1)
    return ((number, line.lstrip("\ufeff")) for number, line in lines if line.strip(" \t,;\ufeff"))


def is_title(line: str, separators: str) -> bool:
    """Above rows with no header: a line of one cell, unless it is a row that has lost its separators."""
    cells = [cell for cell in re.split(f"[{separators}]", line) if cell.strip()]
    return len(cells) == 1 and not re.match(r'\s*"?\d+(?:[.,]\d|\s+\d|"?\W*$)', line)


def as_tab_cell(text: str) -> str:
    """Raven's and Audacity's files are opened in spreadsheets too, and have no quoting for a tab or a line break."""
    return str(as_text_cell("".join(character if character.isprintable() else " " for character in text)))


def tab_cells(line: str) -> list[str]:
    """A spreadsheet may have put quotes around a whole cell. Any other quote is the annotator's."""
    cells = [quoted.replace('""', '"') or bare for quoted, bare in _TAB_CELL.findall(line)]
    return [cell[1:] if as_text_cell(cell[1:]) == cell != "" else cell for cell in cells]
