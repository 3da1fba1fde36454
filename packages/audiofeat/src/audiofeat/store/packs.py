"""The files of format 2. A pack is many clips' rows, in `<name>.rows`, and a line for each clip, in `<name>.jsonl`.

Both only grow, and a line is written once its rows are on disk, so readers need not wait and a kill spoils nothing.
"""

import functools
import json
import os
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from audiofeat.errors import AudioError

FORMAT_VERSION = 2
FOLDER_PREFIX = f"v{FORMAT_VERSION}-"
# Rises when some files come to be read differently. `migrations` then tells which stored rows are still right.
READER = 2
RECIPE_FILE = "recipe.json"
KEY_LENGTH = 32
# Few enough files to keep open, and small enough for pruning to rewrite one on a nearly full disk.
PACK_BYTES = 2**30

_NAME = re.compile(r"[0-9a-f]{16,24}-\d+")
_HEADER = b"audiofeat rows 2"
HEADER_BYTES = len(_HEADER)
# How an Arrow stream begins. A shard of version 1 serves as a pack, under a second name.
_SHARD_HEADER = b"\xff\xff\xff\xff"


class Record(NamedTuple):
    """What is stored of one clip.

    Its line in the pack's `.jsonl` is a JSON list of the clip's key, the pack's size and then these fields. `file` is
    the real path, the size, the modification time in nanoseconds and whether the file was readable.

    Attributes:
        file: The file's fingerprint, which begins with its real path.
        stretch: The clip's start and end in seconds, where an end of 0 is the file's.
        starts: Each row's start in the file, in seconds.
        runs: Where the rows are: [offset in bytes, values per row, rows] for each run of adjacent rows.
        notes: What reading said of the file.
        failure: Why there are no rows, if the clip could not be used.
        reader: The `READER` that made the rows.
    """

    file: Sequence[Any]
    stretch: Sequence[float]
    starts: list[float]
    runs: list[list[int]]
    notes: Sequence[str] = ()
    failure: str | None = None
    reader: int = 1

    @property
    def end(self) -> int:
        """The offset just past its last row."""
        return self.runs[-1][0] + 4 * self.runs[-1][1] * self.runs[-1][2] if self.runs else 0

    def add(self, start: float, offset: int, size: int) -> None:
        self.starts.append(float(start))
        if self.runs and self.end == offset and self.runs[-1][1] == size:
            self.runs[-1][2] += 1
        else:
            self.runs.append([offset, size, 1])


# By a clip's key: the file that holds its rows, and its record.
Found = dict[str, tuple[Path, Record]]


def check_version(description: dict[str, Any], folder: Path, newest: int = FORMAT_VERSION) -> None:
    if description["format_version"] > newest:
        raise AudioError(f"{folder} was written by a newer petl-audiofeat. Upgrade, or delete that folder.")


def read_recipe(folder: Path) -> dict[str, Any] | None:
    """None if the folder's description is missing or garbled."""
    try:
        description = json.loads((folder / RECIPE_FILE).read_bytes())
        check_version(description, folder)
        return dict(description["recipe"])
    except AudioError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_recipe(folder: Path, recipe: dict[str, Any], title: str | None) -> None:
    description = {"format_version": FORMAT_VERSION, "title": title, "recipe": recipe}
    _write_whole(folder / RECIPE_FILE, json.dumps(description, indent=2))


def new_name() -> str:
    return uuid.uuid4().hex[:16]


def _write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f"{new_name()}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _line_of(key: str, pack_bytes: int, record: Record) -> str:
    return json.dumps([key, pack_bytes, *record], separators=(",", ":")) + "\n"


def write_index(pack: Path, records: dict[str, Record]) -> None:
    size = pack.stat().st_size
    _write_whole(pack.with_suffix(".jsonl"), "".join(_line_of(key, size, record) for key, record in records.items()))


def packs_in(folder: Path) -> list[Path]:
    return [index.with_suffix(".rows") for index in sorted(folder.glob("*.jsonl")) if _NAME.fullmatch(index.stem)]


class _Lines:
    """Where each clip's latest line is in an index. Only new lines are read, so asking file by file stays linear."""

    def __init__(self) -> None:
        # The places, where reading stopped, and the line before that. Replaced as a whole, so threads need no lock.
        self._known: tuple[dict[str, int], int, bytes] = {}, 0, b""

    def read_on(self, index: BinaryIO) -> tuple[dict[str, int], int, bytes]:
        places, end, last = self._known
        index.seek(end - len(last))
        if index.read(len(last)) != last:  # it was pruned or damaged
            places, end, last = {}, index.seek(0), b""
        for line in index:
            if not line.endswith(b"\n"):
                break
            places[line[2 : 2 + KEY_LENGTH].decode("latin-1")], end, last = end, end + len(line), line
        self._known = places, end, last
        return places, end, last


@functools.lru_cache(2**14)
def _lines_of(pack: Path) -> _Lines:
    return _Lines()


def records_in(pack: Path, keys: Collection[str] | None = None) -> Iterator[tuple[str, Record]]:
    """The pack's latest record of each of these clips, or else all its lines."""
    with suppress(OSError), pack.with_suffix(".jsonl").open("rb") as index:
        lines: Iterator[bytes] = index
        if keys is not None:
            places = _lines_of(pack).read_on(index)[0]
            lines = (_line_at(index, place) for place in sorted(places[key] for key in keys if key in places))
        for line in lines:
            with suppress(ValueError, TypeError):
                key, _, *fields = json.loads(line)
                if keys is None or key in keys:
                    yield key, Record(*fields)


def _line_at(index: BinaryIO, place: int) -> bytes:
    index.seek(place)
    return index.readline()


def sound_bytes(pack: Path) -> int:
    """The pack's size, or 0 if it is gone or garbled."""
    with suppress(OSError), pack.open("rb") as file:
        if file.read(HEADER_BYTES).startswith((_HEADER, _SHARD_HEADER)):
            return file.seek(0, os.SEEK_END)
    return 0


def look_up(folder: Path, keys: Collection[str] | None = None) -> tuple[Found, dict[str, Path]]:
    """The clips that the folder has, and the damaged pack of each that it has lost."""
    found: Found = {}
    lost = {}
    for pack in packs_in(folder):
        records = list(records_in(pack, keys))
        # Measured after the lines are read, since another process may be adding to both.
        size = sound_bytes(pack) if records else 0
        for key, record in records:
            if record.end > size:
                lost[key] = pack
            elif key not in found or found[key][1].failure or found[key][1].reader < record.reader:
                found[key] = pack, record
    return found, {key: pack for key, pack in lost.items() if key not in found}


def room_in(pack: Path) -> int | None:
    """Where the pack's next row would go, or None if it is full, damaged or someone else's."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        with pack.with_suffix(".jsonl").open("r+b") as index:
            _, read, last = _lines_of(pack).read_on(index)
            is_torn = index.seek(0, os.SEEK_END) > read
        with pack.open("r+b") as file:
            end = json.loads(last)[1] if last else HEADER_BYTES
            whole = file.read(HEADER_BYTES) == _HEADER and end <= file.seek(0, os.SEEK_END)
        if whole and end < PACK_BYTES and not is_torn:
            return int(end)
    return None


class PackWriter:
    """Adds to one pack, new or else from `end`, which drops the rows that a killed job left without a line."""

    def __init__(self, pack: Path, end: int | None = None) -> None:
        self.pack = pack
        self.size = self._kept = end or HEADER_BYTES
        self._index = pack.with_suffix(".jsonl")
        self._lines: list[str] = []
        if end is None:
            pack.write_bytes(_HEADER)
            self._index.touch()
        else:
            os.truncate(pack, end)

    def write(self, record: Record, rows: Sequence[tuple[float, NDArray[np.float32]]]) -> None:
        with self.pack.open("r+b") as file:
            file.seek(self.size)
            for start, values in rows:
                file.write(values.astype("<f4", copy=False).tobytes())
                record.add(start, self.size, values.size)
                self.size += 4 * values.size

    def finish(self, key: str, record: Record) -> None:
        self._kept = max(self._kept, record.end)
        self._lines.append(_line_of(key, self._kept, record))

    def commit(self) -> None:
        """Make the finished clips known, after their rows are safe from a power cut."""
        if not self._lines:
            return
        with self.pack.open("r+b") as file:
            os.fsync(file.fileno())
        # If this fails half-way, what it wrote stays, since another process may be reading those clips already.
        with self._index.open("ab") as index:
            index.write("".join(self._lines).encode())
        self._lines.clear()

    def close(self) -> None:
        # First, since on a full disk this makes the room for the lines.
        os.truncate(self.pack, self._kept)
        try:
            self.commit()
        finally:
            if not self._index.stat().st_size:
                self._index.unlink()
                self.pack.unlink()
