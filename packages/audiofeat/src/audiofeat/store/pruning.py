"""Removing from the store what is no longer wanted, and nothing that it did not write or that a job is using."""

from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from filelock import FileLock, Timeout

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError
from audiofeat.store import locks, packs
from audiofeat.store.cache import store_folder
from audiofeat.store.listing import (
    StoreListing,
    entry_folders,
    list_store,
    own_files,
    size_in_words,
    stale_among,
    title_of,
    unshared_bytes,
)
from audiofeat.store.migrations import is_format_1
from audiofeat.store.packs import Record

Prunable = Literal["stale", "old", "all"]

# A pack is copied to close its gaps only if they are more than this share of it.
_WASTE_WORTH_A_COPY = 0.01


@dataclass(frozen=True)
class Pruning:
    """What `prune_store` did. `left` names each entry that it could not prune, and why."""

    freed_bytes: int
    left: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([f"Freed {size_in_words(self.freed_bytes)}.", *(f"Left {entry}." for entry in self.left)])


def prune_store(what: Prunable = "stale", *, cache_dir: StrPath | None = None, unused_days: float = 0) -> Pruning:
    """Free disk space. Whatever is removed is computed again when it is next asked for.

    Only the store's own files are removed. Closing the gaps in a pack copies it, which can take 1 GiB of free space.

    Args:
        what: "stale" (the rows of files that were changed, moved or removed, and what killed jobs left), "old"
            (entries of format 1) or "all".
        cache_dir: By default `cache_folder()`.
        unused_days: Prune only the entries that were not used for this long.
    """
    if what not in get_args(Prunable):
        raise AudioError(f"what to prune must be one of {', '.join(get_args(Prunable))}, got {what!r}")
    freed, left = 0, []
    for folder in entry_folders(store_folder(cache_dir), unused_days):
        old = is_format_1(folder)
        if (what == "old" and not old) or (what == "stale" and old and folder.suffix != ".partial"):
            continue
        title = title_of(folder)
        try:
            freed += _prune(folder, whole=old or what == "all")
        except (Timeout, BlockingIOError):
            left.append(f"{title}: a running job is using it")
        except OSError as error:
            if folder.exists():
                left.append(f"{title}: {error.strerror} in {folder}")
        except AudioError as error:
            left.append(f"{title}: {error}".rstrip("."))
    return Pruning(freed, tuple(left))


def manage_store(*, prune: Prunable | None = None, unused_days: float = 0) -> StoreListing | Pruning:
    """List the stored features and embeddings, or free their disk space.

    Args:
        prune: Remove the rows of files that were changed, moved or removed (stale), the entries in an earlier format
            (old), or everything (all). What a running job uses is left.
        unused_days: List or prune only the entries that were not used for this many days.
    """
    return prune_store(prune, unused_days=unused_days) if prune else list_store(unused_days=unused_days)


def _prune(folder: Path, whole: bool) -> int:
    # The release that wrote format 1 takes this lock while it builds.
    building = folder.with_suffix(".lock")
    with FileLock(building, blocking=False) if is_format_1(folder) else nullcontext(), locks.alone(folder):
        packs.read_recipe(folder)  # refuses a newer format
        before = unshared_bytes(folder)
        if not whole:
            _drop_stale(folder)
        gone = whole or not packs.packs_in(folder)
        if gone:
            # Lines before their rows, so that a kill leaves no damage, and the hold last, so that no job gets in.
            for path in sorted(own_files(folder), key=lambda path: (path.name == locks.HOLD_FILE, path.suffix)):
                path.unlink(missing_ok=True)
        freed = before - unshared_bytes(folder)
    if gone:
        with suppress(OSError):  # it holds someone else's file, or a job has just begun to use it
            folder.rmdir()
    if is_format_1(folder):
        building.unlink(missing_ok=True)
    return max(0, freed)


def _drop_stale(folder: Path) -> None:
    found, _ = packs.look_up(folder)
    stale = stale_among(record.file for _, record in found.values())
    wanted: dict[Path, dict[str, Record]] = {}
    for key, (pack, record) in found.items():
        if tuple(record.file) not in stale:
            wanted.setdefault(pack, {})[key] = record
    kept = {folder / packs.RECIPE_FILE, folder / locks.HOLD_FILE, *wanted, *(p.with_suffix(".jsonl") for p in wanted)}
    # These go first, to make room for the copies.
    for path in sorted(own_files(folder).keys() - kept):
        path.unlink()
    for pack, records in wanted.items():
        _keep_only(records, pack)


def _keep_only(records: dict[str, Record], pack: Path) -> None:
    size, index = packs.sound_bytes(pack), pack.with_suffix(".jsonl")
    used = sum(4 * values * rows for record in records.values() for _, values, rows in record.runs)
    # A copy of a pack that another entry links to would free nothing.
    if size - used - packs.HEADER_BYTES > _WASTE_WORTH_A_COPY * size and pack.stat().st_nlink == 1:
        _copy(records, pack)
        index.unlink()
        pack.unlink()
    elif sum(1 for _ in packs.records_in(pack)) > len(records):
        packs.write_index(pack, records)


def _copy(records: dict[str, Record], pack: Path) -> None:
    with closing(packs.PackWriter(pack.with_name(f"{packs.new_name()}-0.rows"))) as writer, pack.open("rb") as source:
        copies = {key: record._replace(starts=[], runs=[]) for key, record in records.items()}
        for key, record in records.items():
            starts = iter(record.starts)
            for offset, values, rows in record.runs:
                source.seek(offset)
                for _ in range(rows):
                    writer.write(copies[key], [(next(starts), np.frombuffer(source.read(4 * values), "<f4"))])
        # Only now, so that a copy that fills the disk is dropped whole.
        for key, record in copies.items():
            writer.finish(key, record)
