"""A user's own table of audio files and captions: a row per clip or a row per caption."""

from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from aac_caption.corpora import columns
from aac_caption.corpora.manifest import CaptionedClip, split_named

LAYOUT = "a CSV with file_name and caption (or caption_1, caption_2, ...), or a folder of train.csv, val.csv, test.csv"


def recognises(path: Path) -> bool:
    return bool(columns.split_tables(path))


def read(path: Path) -> list[CaptionedClip]:
    return [clip for table, split in columns.split_tables(path).items() for clip in read_captions(table, split)]


def root(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def read_captions(path: Path, default_split: str) -> list[CaptionedClip]:
    """The clips of one table. Its `split`, `group` and `keywords` columns are optional."""
    table = read_table(path, _is_header, expected="file_name and caption (or caption_1, caption_2, ...)")
    name_column = str(columns.name_column(table.columns))
    caption_columns = columns.caption_columns(table.columns)
    captions: dict[tuple[str, str], list[str]] = {}
    keywords: dict[tuple[str, str], dict[str, None]] = {}
    groups: dict[tuple[str, str], str] = {}
    for row, line in zip(table.rows, table.lines, strict=True):
        split = split_named(row.get("split", default_split))
        if split is None or split == "challenge":
            raise InputError(f"{path}, line {line}: {row['split'][:40]!r} is no split. Use train, validation or test.")
        key = split, columns.checked_name(row[name_column], path, line)
        if key in captions and len(caption_columns) > 1:
            raise InputError(f"{path}, line {line}: {key[1]!r} is repeated. Keep one row of captions for each clip.")
        captions.setdefault(key, []).extend(columns.captions_in(row, caption_columns, path, line))
        keywords.setdefault(key, {}).update(dict.fromkeys(columns.keywords_in(row.get("keywords", ""))))
        if (group := row.get("group", "").strip().casefold()) and groups.setdefault(key, group) != group:
            raise InputError(f"{path}, line {line}: {key[1]!r} is in two groups. Give each clip one.")
    return [CaptionedClip(*key, tuple(captions[key]), tuple(keywords[key]), group=groups.get(key)) for key in captions]


def _is_header(names: Sequence[str]) -> bool:
    return bool(columns.name_column(names) and columns.caption_columns(names))
