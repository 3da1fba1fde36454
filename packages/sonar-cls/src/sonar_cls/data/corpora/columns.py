"""The cells that manifests, split files and tables of events have in common, as people type them."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from sonar_cls.data.corpora.manifest import MAX_ENTRIES, PART_SPELLINGS, portable

Rows = Sequence[Mapping[str, str]]

# Where a table has several spellings of one column, the first here is read.
SPELLINGS = {
    "path": ("path", "file_path", "filepath", "file", "file_name", "filename", "begin_file", "begin_path"),
    "label": ("label", "class", "category", "species"),
    "split": ("split", "subset", "partition"),
    "recording": ("recording", "recording_id"),
    "vessel": ("vessel", "vessel_id", "vessel_name", "mmsi"),
}
_FILES = (
    *("begin_path", "begin_file", *SPELLINGS["path"], "audiofilename", "audio_file", "audio_path", "audio"),
    *("audio_filename", "sound.files", "sound_file", "soundfile", "wav", "wav_file", "wavfile", "in_file", "fname"),
    *SPELLINGS["recording"],
)
# As Kaleidoscope writes them, the outer one first.
_FOLDERS = ("indir", "folder")


class Cells(NamedTuple):
    """A table's header, its rows, and the line of each."""

    columns: tuple[str, ...]
    rows: list[dict[str, str]]
    lines: list[int]


def column_name(cell: str) -> str:
    """One spelling, whatever the case and spaces, full-width brackets or Kaleidoscope's final asterisk."""
    name = unicodedata.normalize("NFKC", cell).strip().strip('"').strip().lower()
    return re.sub(r"[\s_-]*\(", "_(", re.sub(r"[\s-]+", "_", name)).removesuffix("*")


def read_rows(
    path: Path, is_header: Callable[[Sequence[str]], bool], expected: str, max_rows: int = 2 * MAX_ENTRIES
) -> Cells:
    """A table whose columns are spelt by `column_name`."""
    table = read_table(path, lambda names: is_header([*map(column_name, names)]), max_rows=max_rows, expected=expected)
    columns = tuple(map(column_name, table.columns))
    return Cells(columns, [dict(zip(columns, row.values(), strict=True)) for row in table.rows], table.lines)


def find_columns(header: Sequence[str], spellings: Mapping[str, Sequence[str]] = SPELLINGS) -> dict[str, str]:
    """The header's name for each column that it has."""
    found = {column: [name for name in names if name in header] for column, names in spellings.items()}
    return {column: names[0] for column, names in found.items() if names}


def file_columns(header: Sequence[str]) -> list[str]:
    """The columns of a table of events that say which recording a row is about."""
    files = [name for name in _FILES if name in header]
    return files and [*files, *(name for name in _FOLDERS if name in header)]


def recording_of(row: Mapping[str, str]) -> str | None:
    """The file that a row names, below its folders if those have columns of their own."""
    file = next((cell for name in _FILES if (cell := row.get(name, "").strip())), None)
    if file is None or "/" in file or "\\" in file:
        return file
    return "/".join([*(cell for name in _FOLDERS if (cell := row.get(name, "").strip().rstrip("\\/"))), file])


def tidy(cell: str) -> str:
    return " ".join(portable(cell).split())


def read_part(cell: str, where: str) -> str | None:
    """The part that a cell names; None if it is empty."""
    word = cell.strip().lower()
    if word and word not in PART_SPELLINGS:
        raise InputError(f"{where}: the split is {cell[:40]!r}. Write train, validation or test, or leave it empty.")
    return PART_SPELLINGS.get(word)
