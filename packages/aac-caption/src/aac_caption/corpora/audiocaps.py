"""AudioCaps: a row per caption, each clip being ten seconds of a YouTube video."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_table

from aac_caption.corpora import columns, plain
from aac_caption.corpora.manifest import CaptionedClip

LAYOUT = "AudioCaps's train.csv, val.csv and test.csv, or their folder"

_CLIP_SECONDS = 10

root = plain.root


def recognises(path: Path) -> bool:
    tables = columns.split_tables(path)
    if not tables:
        return False
    smallest = min(tables, key=lambda table: table.stat().st_size)
    header = read_table(smallest, _is_header, expected="file_name (or youtube_id) and caption").columns
    return columns.name_column(header) is None


def read(path: Path) -> list[CaptionedClip]:
    return [clip for table, split in columns.split_tables(path).items() for clip in _read_split(table, split)]


def _is_header(names: Sequence[str]) -> bool:
    return bool(("youtube_id" in names or columns.name_column(names)) and columns.caption_columns(names))


def _read_split(path: Path, split: str) -> list[CaptionedClip]:
    table = read_table(path, ["youtube_id", "start_time", "caption"])
    captions: dict[tuple[str, int], list[str]] = {}
    for row, line in zip(table.rows, table.lines, strict=True):
        key = columns.checked_name(row["youtube_id"], path, line).lstrip(), _seconds(row["start_time"], path, line)
        captions.setdefault(key, []).extend(columns.captions_in(row, ["caption"], path, line))
    clips_of = Counter(video for video, _ in captions)
    return [
        CaptionedClip(
            split,
            video if clips_of[video] == 1 else f"{video}_{start}",
            tuple(texts),
            aliases=_file_names(video, start),
        )
        for (video, start), texts in captions.items()
    ]


def _seconds(cell: str, path: Path, line: int) -> int:
    with suppress(ValueError):
        if (seconds := float(cell.replace(",", "."))).is_integer() and seconds >= 0:
            return int(seconds)
    raise InputError(f"{path}, line {line}: start_time is {cell[:40]!r}. It must be a whole number of seconds.")


def _file_names(video: str, start: int) -> tuple[str, ...]:
    """What the usual download scripts call the clip."""
    end = start + _CLIP_SECONDS
    endings = ("", f"_{start}", f"_{start}.000_{end}.000", f"_{1000 * start}_{1000 * end}")
    return tuple(f"{prefix}{video}{ending}" for prefix in ("", "Y") for ending in endings)
