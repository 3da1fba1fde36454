"""Entries of format 1: a folder of Arrow shards for one exact list of clips, which does not name their files."""

import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from audiofeat.errors import AudioError
from audiofeat.store.packs import Found, Record, check_version, write_index

logger = logging.getLogger(__name__)

INDEX_FILE = "index.json"


def read_entry(folder: Path, blank: Callable[[int], Record]) -> dict[int, tuple[Path, Record]]:
    """Each clip's shard and record, by its position. A damaged entry has none."""
    if not folder.is_dir():
        return {}
    import pyarrow as pa

    clips: dict[int, tuple[Path, Record]] = {}
    path = folder / INDEX_FILE
    try:
        index = json.loads(path.read_bytes())
        check_version(index, folder, newest=1)
        for name, size in index["shards"].items():
            path = folder / name
            with pa.memory_map(str(path)) as file:
                shard = file.read_buffer()
            if shard.size != size:
                raise ValueError(f"{shard.size:,} bytes, not {size:,}")
            for batch in pa.ipc.open_stream(shard):
                positions, starts = batch["clip"].to_pylist(), batch["start"].to_pylist()
                _, bounds, values = batch["values"].buffers()
                # Arrow copies nothing, so an address tells a place in the file.
                offsets = (np.frombuffer(bounds, "<i8", len(batch) + 1) + (values.address - shard.address)).tolist()
                for position, start, (first, last) in zip(positions, starts, pairwise(offsets), strict=True):
                    if position not in clips:
                        clips[position] = path, blank(position)
                    clips[position][1].add(start, first, (last - first) // 4)
        # A clip that failed part of the way through has left its first rows in the shard.
        for position, reason in index["skipped"].items():
            clips[int(position)] = path, blank(int(position))._replace(failure=reason)
        with suppress(OSError):
            os.utime(folder / INDEX_FILE)
        return clips
    except AudioError:
        raise
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        logger.warning("Making the cache again: %s is missing, cut short or garbled (%s)", path, error)
        return {}


def adopt(clips: Found, folder: Path) -> Found:
    """Give the shards a second name as packs of `folder`, so that any request finds these clips and none is copied.

    On a disk that is read-only or has no hard links, they are read where they are.
    """
    by_shard: dict[Path, dict[str, Record]] = {}
    for key, (shard, record) in clips.items():
        by_shard.setdefault(shard, {})[key] = record
    adopted = dict(clips)
    for shard, records in by_shard.items():
        pack = folder / f"{shard.parent.name}-{shard.stem}.rows"
        with suppress(OSError):
            os.link(shard, pack)
            write_index(pack, records)
            adopted |= {key: (pack, record) for key, record in records.items()}
    return adopted
