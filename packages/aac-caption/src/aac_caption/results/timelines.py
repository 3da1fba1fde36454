"""Captions with their times, and the files that other programs read them from."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from petl_methods import InputError
from petl_methods.experiment.files import write_table, write_text

MARK = " [unfamiliar sound]"
_ONE_RECORDING = {".vtt": "WebVTT", ".txt": "Audacity labels"}


class TimedCaption(NamedTuple):
    """What is heard from `start` to `end`, in seconds."""

    start: float
    end: float
    caption: str


def marked(caption: str) -> str:
    """As a person reads it, with the mark of an unfamiliar sound. No caption has brackets of its own."""
    return caption + MARK * getattr(caption, "unfamiliar", False)


def write_caption_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], marks: bool) -> None:
    """With `marks`, a last column says which captions are unfamiliar."""
    if marks:
        at, columns = columns.index("caption_predicted"), [*columns, "unfamiliar"]
        rows = [[*row, "yes" if row[at].unfamiliar else "no"] for row in rows]
    write_table(path, columns, rows)


def joined(windows: Iterable[TimedCaption]) -> Iterator[TimedCaption]:
    """Neighbours with the same caption as one."""
    for _, (first, *rest) in groupby(windows, lambda window: marked(window.caption)):
        yield first._replace(end=rest[-1].end) if rest else first


def check_timeline_file(path: Path, recordings: int) -> None:
    if (kind := _ONE_RECORDING.get(path.suffix.lower())) and recordings > 1:
        raise InputError(f"{kind} can describe one recording, not {recordings:,}. Give one, or name a .csv as `out`.")


def write_timelines(path: Path, timelines: Mapping[str, Sequence[TimedCaption]], marks: bool) -> None:
    """As WebVTT for .vtt, as Audacity labels for .txt, and otherwise as a CSV, which alone names the recordings."""
    spans = [(start, end, marked(caption)) for timeline in timelines.values() for start, end, caption in timeline]
    if path.suffix.lower() == ".vtt":
        cues = (f"\n{clock(start)} --> {clock(end)}\n{html.escape(text)}\n" for start, end, text in spans)
        write_text(path, "WEBVTT\n" + "".join(cues))
    elif path.suffix.lower() == ".txt":
        write_text(path, "".join(f"{start:.6f}\t{end:.6f}\t{text}\n" for start, end, text in spans))
    else:
        rows = [
            (name, round(start, 3), round(end, 3), caption)
            for name, timeline in timelines.items()
            for start, end, caption in timeline
        ]
        write_caption_table(path, ("file_name", "start", "end", "caption_predicted"), rows, marks)


def clock(seconds: float) -> str:
    """01:02:03.450"""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
