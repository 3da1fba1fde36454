"""Clotho, version 1 (no validation split) and 2.1."""

import re
from dataclasses import replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table, table_encoding

from aac_caption.corpora import columns, plain
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.corpora.names import ClipNames

LAYOUT = "a folder with Clotho's clotho_captions_*.csv"

PLACES = ("", "clotho_csv_files/", "CLOTHO_v*/clotho_csv_files/")
_SPLITS = {"development": "train", "validation": "validation", "evaluation": "test"}
_CAPTIONS = re.compile(rf"clotho_captions_({'|'.join(_SPLITS)})\.csv")


def recognises(path: Path) -> bool:
    return bool(_caption_tables(path))


def read(path: Path) -> list[CaptionedClip]:
    tables = _caption_tables(path)
    clips = []
    for name, split in _SPLITS.items():
        if name in tables:
            metadata = tables[name].with_name(f"clotho_metadata_{name}.csv")
            captioned = plain.read_captions(tables[name], split)
            clips += _with_keywords(captioned, metadata) if metadata.exists() else captioned
    challenge = next(iter(tables.values())).with_name("clotho_metadata_test.csv")
    if path.is_dir() and challenge.exists():
        clips += [CaptionedClip("challenge", row["file_name"], ()) for row in read_table(challenge, ["file_name"]).rows]
    return clips


def root(path: Path) -> Path:
    folder = plain.root(path).absolute()
    return folder.parent if folder.name == "clotho_csv_files" else folder


def _caption_tables(path: Path) -> dict[str, Path]:
    files = [path]
    if path.is_dir():
        files = next(filter(None, (sorted(path.glob(f"{place}clotho_captions_*.csv")) for place in PLACES)), [])
    if len(versions := sorted({str(file.parent.parent) for file in files})) > 1:
        raise InputError(f"{path} holds several versions of Clotho. Give one of them: {', '.join(versions)}.")
    return {match[1]: file for file in files if (match := _CAPTIONS.fullmatch(file.name))}


def _with_keywords(clips: list[CaptionedClip], metadata: Path) -> list[CaptionedClip]:
    # By name, as the two files are in different orders.
    names = ClipNames(clips)
    with table_encoding("cp1252"):  # Two of the official files are in it.
        rows = read_table(metadata, ["file_name", "keywords"]).rows
    keywords = {names.index(row["file_name"]): columns.keywords_in(row["keywords"]) for row in rows}
    return [replace(clip, keywords=keywords.get(index, ())) for index, clip in enumerate(clips)]
