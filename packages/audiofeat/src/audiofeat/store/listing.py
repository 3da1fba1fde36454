"""What the store holds, in a user's words."""

import errno
import json
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError
from audiofeat.store import cache, packs
from audiofeat.store.migrations import FILES_OF_FORMAT_1, INDEX_FILE, is_format_1

_FOLDER = re.compile(rf"{packs.FOLDER_PREFIX}[0-9a-f]{{24}}")
_FILE = re.compile(
    r"recipe\.json|(in-use|claims)\.lock|[0-9a-f]{16}\.(claim|lock|partial)|[0-9a-f]{16,24}-\d+\.(rows|jsonl)"
)


@dataclass(frozen=True)
class StoreEntry:
    """All that is stored with one recipe.

    Attributes:
        title: What the rows are.
        files: How many files have rows. None if the entry does not name its files.
        stale_files: How many of them have rows from before they were changed, moved or removed.
        source: The deepest folder that holds all those files.
    """

    folder: Path
    title: str
    bytes: int
    last_used: datetime
    files: int | None = None
    stale_files: int = 0
    source: str = ""


@dataclass(frozen=True)
class StoreListing:
    """The store's entries, last used first. As a string, a table of them."""

    folder: Path
    entries: tuple[StoreEntry, ...]

    def __str__(self) -> str:
        if not self.entries:
            return f"The store in {self.folder} is empty."
        lines = [f"The store in {self.folder} holds {size_in_words(sum(entry.bytes for entry in self.entries))}.", ""]
        lines.append(f"{'size':>7}  {'files':>7}  {'stale':>7}  {'last used':10}  what")
        for entry in self.entries:
            files, stale = ("?", "?") if entry.files is None else (f"{entry.files:,}", f"{entry.stale_files:,}")
            what = f"{entry.title}, of {entry.source}" if entry.source else entry.title
            lines.append(
                f"{size_in_words(entry.bytes):>7}  {files:>7}  {stale:>7}  {entry.last_used:%Y-%m-%d}  "
                + (what if what.isprintable() else repr(what))
            )
        return "\n".join(lines)


def size_in_words(size: int) -> str:
    return re.sub("([a-zA-Z]*)$", r" \1B", tqdm.format_sizeof(size), count=1) if size >= 1000 else f"{size} B"


def list_store(*, cache_dir: StrPath | None = None, unused_days: float = 0) -> StoreListing:
    """What the store holds, or the part that was not used in the last `unused_days`. Changes nothing."""
    root = cache.store_folder(cache_dir)
    entries = []
    for folder in entry_folders(root, unused_days):
        with suppress(FileNotFoundError):  # another process has just pruned it
            entries.append(_described(folder))
    return StoreListing(root, tuple(sorted(entries, key=lambda entry: entry.last_used, reverse=True)))


def entry_folders(root: Path, unused_days: float) -> Iterator[Path]:
    if not 0 <= unused_days < math.inf:
        raise AudioError(f"unused_days must be 0 or more, got {unused_days}")
    if root.exists() and not (root.is_dir() and os.access(root, os.R_OK)):
        raise AudioError(f"{root} is not a folder that can be read, so it holds no store")
    for folder in sorted(root.glob("*/*")):
        named = _FOLDER.fullmatch(folder.name) or is_format_1(folder)
        if named and own_files(folder) and (not unused_days or _last_used(folder) <= time.time() - 86400 * unused_days):
            yield folder


def own_files(folder: Path) -> dict[Path, os.stat_result]:
    """The files that the store wrote, known by their names."""
    pattern, files = FILES_OF_FORMAT_1 if is_format_1(folder) else _FILE, {}
    for path in folder.glob("*"):
        if pattern.fullmatch(path.name):
            with suppress(FileNotFoundError):
                files[path] = path.lstat()
    return files


def unshared_bytes(folder: Path) -> int:
    """What removing the entry would free: files that another entry links to stay."""
    return sum(status.st_size for status in own_files(folder).values() if status.st_nlink == 1)


def stale_among(files: Iterable[Sequence[Any]]) -> set[tuple[Any, ...]]:
    """The fingerprints whose file is gone or changed. One that merely cannot be reached just now is neither."""
    stale = set()
    for then in set(map(tuple, files)):
        now = cache.fingerprint(then[0])
        unreachable = len(now) == 2 and now[1] not in (errno.ENOENT, errno.ENOTDIR)
        if now[:3] != then[:3] and not unreachable:
            stale.add(then)
    return stale


def _description_file(folder: Path) -> Path:
    return folder / (INDEX_FILE if is_format_1(folder) else packs.RECIPE_FILE)


def _last_used(folder: Path) -> float:
    for path in (_description_file(folder), folder):
        with suppress(OSError):
            return path.stat().st_mtime
    return 0.0


def title_of(folder: Path) -> str:
    title = folder.parent.name
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError):
        description = json.loads(_description_file(folder).read_bytes())
        title = str(description.get("title") or _features_title(description["recipe"]))
    return f"{title} (old format)" if is_format_1(folder) else title


def _features_title(recipe: dict[str, Any]) -> str:
    rate, length, hop = recipe["sample_rate"], recipe["segment_samples"], recipe["hop_samples"]
    parts = [
        f"{recipe['front_end']} features at {rate / 1000:g} kHz",
        f"{recipe['bands']} bands to {recipe['frequency_range'][1]:g} Hz",
        f"{length / rate:g} s segments" + (f" every {hop / rate:g} s" if hop != length else ""),
    ]
    return ", ".join(parts + [f"{name} {recipe[name]}" for name in ("channel", "fill") if recipe.get(name) is not None])


def _described(folder: Path) -> StoreEntry:
    last_used = datetime.fromtimestamp(_last_used(folder)).astimezone()
    if is_format_1(folder):
        return StoreEntry(folder, title_of(folder), unshared_bytes(folder), last_used)
    files = {
        tuple(record.file) for pack in packs.packs_in(folder) for _, record in packs.records_in(pack) if record.runs
    }
    paths = {file[0] for file in files}
    source = ""
    with suppress(ValueError):  # no files, or on several drives
        source = os.path.commonpath([path.rpartition(os.sep)[0] + os.sep for path in paths])
    size = sum(status.st_size for status in own_files(folder).values())
    stale = {file[0] for file in stale_among(files)}
    return StoreEntry(folder, title_of(folder), size, last_used, len(paths), len(stale), source)
