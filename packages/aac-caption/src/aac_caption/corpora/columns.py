"""The columns and cells that caption tables share."""

import ast
import json
import re
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError

from aac_caption.corpora.manifest import split_named

MAX_CAPTION_CHARACTERS = 2000

_NAME_COLUMNS = ("file_name", "filename", "fname", "file", "path", "file_path", "audio_path", "audio_file", "audio")
_CAPTION_COLUMN = re.compile(r"(?:caption|reference)s?_?\d*")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LIST_START = re.compile(r"""\s*\[\s*['"]""")
# NumPy prints no commas between the items.
_LIST = re.compile(rf"\s*[\[({{]\s*(?:(?:{_QUOTED.pattern})[\s,]*)*[\])}}]\s*")


def name_column(columns: Sequence[str]) -> str | None:
    return next((name for name in _NAME_COLUMNS if name in columns), None)


def caption_columns(columns: Sequence[str]) -> list[str]:
    return sorted(filter(_CAPTION_COLUMN.fullmatch, columns), key=lambda name: (len(name), name))


def checked_name(cell: str, path: Path, line: int) -> str:
    if not cell.strip():
        raise InputError(f"{path}, line {line}: the clip has no name. Fill it in on every row.")
    if cell.strip() == "#NAME?":
        raise InputError(
            f'{path}, line {line}: a spreadsheet took a name that begins with "-" for a formula and saved "#NAME?". '
            "Use the original file, or import that column as text."
        )
    # Some of Clotho's names really begin with a space. None ends with one.
    return cell.rstrip()


def checked_caption(cell: str, path: Path, line: int) -> str:
    if len(cell) > MAX_CAPTION_CHARACTERS:
        raise InputError(
            f"{path}, line {line}: a caption of {len(cell):,} characters is over the limit of "
            f"{MAX_CAPTION_CHARACTERS:,}. Shorten it, or look for a quote left open."
        )
    return cell.replace("\N{NO-BREAK SPACE}", " ").strip()


def _unquoted(item: str) -> str:
    try:
        return str(json.loads(item))
    except ValueError:
        return str(ast.literal_eval(item))


def listed_captions(cell: str, path: Path, line: int) -> list[str]:
    """The cell's one caption or, where pandas, NumPy or JSON wrote a list into it, each of those. None is empty."""
    texts = [cell]
    if _LIST_START.match(cell) or _LIST.fullmatch(cell):
        try:
            if not _LIST.fullmatch(cell):
                raise ValueError(cell)
            texts = [_unquoted(item) for item in _QUOTED.findall(cell)]
        except (ValueError, SyntaxError):
            raise InputError(
                f"{path}, line {line}: {cell[:40]!r} begins as a list of captions, but is not one. "
                "Mend its quotes, or give each caption a row."
            ) from None
    return [checked_caption(text, path, line) for text in texts if text.strip()]


def captions_in(row: dict[str, str], columns: Sequence[str], path: Path, line: int) -> list[str]:
    """The captions of one row, which must have one."""
    captions = [caption for column in columns for caption in listed_captions(row[column], path, line)]
    if not captions:
        raise InputError(f"{path}, line {line}: the caption is empty. Write one, or delete the row.")
    if wordless := [caption for caption in captions if not any(map(str.isalnum, caption))]:
        raise InputError(f"{path}, line {line}: the caption {wordless[0][:40]!r} has no words. Write one, or clear it.")
    return captions


def keywords_in(cell: str) -> tuple[str, ...]:
    parts = [item[1:-1] for item in _QUOTED.findall(cell)] if _LIST.fullmatch(cell) else re.split(r"[;,|]", cell)
    return tuple(dict.fromkeys(word for part in parts if (word := part.strip().lower())))


def split_tables(path: Path) -> dict[Path, str]:
    """The tables that `path` stands for, with the split of each.

    In a folder they are those named after a split, as `val.csv` is. A lone table named otherwise is for training.
    """
    if not path.is_dir():
        return {path: split_named(path.stem) or "train"}
    return {table: split for table in sorted(path.glob("*.[cC][sS][vV]")) if (split := split_named(table.stem))}
