"""The cache that features and embeddings share: one folder of memory-mapped Arrow shards per request.

A row is one float32 array, with the index of the clip that it came from and its start in that clip's file.
"""

import hashlib
import json
import logging
import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from tqdm import tqdm

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError
from audiofeat.locations import cache_folder
from audiofeat.settings import Clip

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SCHEMA = pa.schema([("clip", pa.int64()), ("start", pa.float64()), ("values", pa.large_binary())])
_RECORD_BATCH_BYTES = 2**22
# More shards than workers, so that a run of long recordings does not leave the other workers idle.
_SHARDS_PER_WORKER = 8

RowMaker = Callable[[Clip], Iterable[tuple[float, NDArray[np.float32]]]]


def fingerprint(path: StrPath) -> tuple[Any, ...]:
    """What changes when a file is replaced, edited, mended or removed, found without reading it."""
    real = Path(os.path.realpath(path))
    try:
        status = real.stat()
    except OSError as error:
        return str(real), error.errno
    return str(real), status.st_size, status.st_mtime_ns, os.access(real, os.R_OK)


class CacheEntry:
    """A finished cache folder, mapped into memory. It pickles as its path."""

    def __init__(self, folder: Path) -> None:
        from datasets import Dataset  # slow to import, and `cache_folder` does not need it

        self.folder = folder
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        self.recipe: dict[str, Any] = index["recipe"]
        self.skipped: dict[int, str] = {int(clip): reason for clip, reason in index["skipped"].items()}
        shards = [Dataset.from_file(str(folder / name)).data.table for name in index["shards"]]
        self._table = pa.concat_tables(shards) if shards else _SCHEMA.empty_table()
        self._values = self._table["values"]
        # A clip that failed part of the way through has left its first rows in the shard.
        self._rows = np.flatnonzero(~np.isin(self._table["clip"].to_numpy(), list(self.skipped)))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return CacheEntry, (self.folder,)

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> NDArray[Any]:
        """The "clip" or "start" of every row."""
        return self._table[name].to_numpy()[self._rows]

    def values(self, row: int) -> NDArray[np.float32]:
        """One row's array, flat and read-only."""
        return np.frombuffer(self._values[int(self._rows[row])].as_buffer(), "<f4")


def cached_rows(
    kind: str,
    recipe: dict[str, Any],
    clips: Sequence[Clip],
    make_rows: RowMaker,
    *,
    cache_dir: StrPath | None,
    workers: int,
    progress: bool,
    before_building: Callable[[], object] = lambda: None,
) -> CacheEntry:
    """The rows of these clips, made now unless the same files were already cached with the same `recipe`.

    A clip for which `make_rows` raises `AudioError` is recorded in `skipped`, and the others go on.
    """
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, recipe], sort_keys=True).encode())
    for clip in clips:
        digest.update(json.dumps([fingerprint(clip.path), float(clip.start), float(clip.end or 0)]).encode())
    root = cache_folder() if cache_dir is None else Path(cache_dir).expanduser()
    folder = root.absolute() / kind / digest.hexdigest()[:24]
    # Tried before the lock, so that a finished cache can be read from a read-only disk.
    if isinstance(entry := _usable(folder, clips, make_rows), CacheEntry):
        return entry
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            if isinstance(entry := _usable(folder, clips, make_rows), CacheEntry):
                return entry
            if folder.exists():
                logger.warning("Making the cache again: %s", entry)
                shutil.rmtree(folder)
            before_building()
            hidden = None if progress else True  # None hides the bar only from a log file.
            with tqdm(total=len(clips), desc=f"Caching {kind}", unit="clip", disable=hidden) as bar:
                _build(folder, recipe, clips, make_rows, workers, bar.update)
            return CacheEntry(folder)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise AudioError(
            f"cannot write the cache in {root} ({cause}). Make room there, or set AUDIOFEAT_CACHE to another folder."
        ) from error


def _lock(folder: Path) -> Any:
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process to finish %s", folder)
        return lock.acquire()


def _usable(folder: Path, clips: Sequence[Clip], make_rows: RowMaker) -> CacheEntry | str:
    """The finished cache, or what is wrong with it."""
    path = folder / "index.json"
    try:
        index = json.loads(path.read_text(encoding="utf-8"))
        if index["format_version"] > FORMAT_VERSION:
            raise AudioError(f"{folder} was written by a newer petl-audiofeat. Upgrade, or delete that folder.")
        for name, size in index["shards"].items():
            path = folder / name
            if (found := path.stat().st_size) != size:
                return f"{path} has {found:,} bytes, not {size:,}"
        path = folder
        entry = CacheEntry(folder)
    except AudioError:
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        return f"{path} is missing, cut short or garbled ({error})"
    # A file server's bad minute must not keep a sound file out for good.
    for skipped in entry.skipped:
        with suppress(AudioError):
            deque(make_rows(clips[skipped]), maxlen=0)
            return f"{clips[skipped].path} can now be read"
    return entry


def _build(
    folder: Path,
    recipe: dict[str, Any],
    clips: Sequence[Clip],
    make_rows: RowMaker,
    workers: int,
    advance: Callable[[], object],
) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a build that was killed
    partial.mkdir()
    skipped: dict[int, str] = {}
    stop = threading.Event()

    def rows_of(indices: Iterable[int]) -> Iterator[tuple[int, float, bytes]]:
        for index in indices:
            try:
                for start, values in make_rows(clips[index]):
                    if stop.is_set():
                        return
                    yield index, start, values.astype("<f4", copy=False).tobytes()
            except AudioError as error:
                skipped[index] = str(error)
            advance()

    def write(number: int, indices: NDArray[np.intp]) -> Path | None:
        try:
            return _write_shard(partial / f"{number:05}.arrow", rows_of(indices.tolist()))
        except BaseException:
            stop.set()
            raise

    parts = np.array_split(np.arange(len(clips)), 1 if workers == 1 else workers * _SHARDS_PER_WORKER)
    try:
        # Decoding, resampling and torch all release the GIL, and threads cost nothing to start.
        with ThreadPoolExecutor(workers) as pool:
            try:
                shards = list((map if workers == 1 else pool.map)(write, range(len(parts)), parts))
            finally:
                stop.set()
        index = {
            "format_version": FORMAT_VERSION,
            "recipe": recipe,
            "shards": {shard.name: shard.stat().st_size for shard in shards if shard},
            "skipped": dict(sorted(skipped.items())),
        }
        (partial / "index.json").write_text(json.dumps(index, indent=2), encoding="utf-8")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_shard(path: Path, rows: Iterator[tuple[int, float, bytes]]) -> Path | None:
    """Returns the path, or None if there were no rows and so is no file."""
    if not (batch := _next_batch(rows)):
        return None
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, _SCHEMA) as writer:
        while batch:
            writer.write_batch(pa.record_batch([list(column) for column in zip(*batch, strict=True)], schema=_SCHEMA))
            batch = _next_batch(rows)
    return path


def _next_batch(rows: Iterator[tuple[int, float, bytes]]) -> list[tuple[int, float, bytes]]:
    batch, size = [], 0
    while size < _RECORD_BATCH_BYTES and (row := next(rows, None)):
        batch.append(row)
        size += len(row[2])
    return batch
