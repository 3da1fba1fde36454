"""What earlier releases stored. Rows that today's reading would give too are taken over, and the rest are made again.

Format 1 is a folder of Arrow shards for one exact list of clips, which does not name their files.

When the same list is asked for again, its shards become packs by hard link and then serve any request, and pruning
"old" keeps those rows. Without hard links or write access, the shards are read where they are.
"""

import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from audiofeat.audio.mixing import Mixer
from audiofeat.audio.reading import frames_of
from audiofeat.audio.recording import BLOCK_VALUES, Recording
from audiofeat.errors import AudioError
from audiofeat.settings import Clip
from audiofeat.store.packs import READER, Found, Record, check_version, write_index

logger = logging.getLogger(__name__)

INDEX_FILE = "index.json"
FILES_OF_FORMAT_1 = re.compile(r"index\.json|in-use\.lock|\d{5}\.arrow")
_FOLDER = re.compile(r"[0-9a-f]{24}(\.partial)?")


def is_format_1(folder: Path) -> bool:
    return folder.parent.name in ("features", "embeddings") and bool(_FOLDER.fullmatch(folder.name))


def is_outdated(record: Record, clip: Clip) -> bool:
    """Reader 1 shifted the times of damaged files, with a note, and of triggered or expanded WAVs, with none."""
    if record.reader >= READER or not (record.notes or clip.path.lower().endswith(".wav")):
        return False
    with suppress(AudioError, OSError), closing(Recording(clip.path)) as recording:
        return not set(recording.info.notes) <= set(record.notes)
    return False


def from_format_1(
    entry: Path,
    folder: Path,
    recipe: dict[str, Any],
    wanted: Sequence[tuple[str, Clip] | None],
    blank: Callable[[Clip], Record],
) -> Found:
    """What `entry` has of the clips that are `wanted`, by their positions there. `folder` gets their rows."""
    found = {}
    for position, (shard, record) in _read_entry(entry).items():
        if each := wanted[position]:
            key, clip = each
            if record.failure or _was_read_right(clip, recipe):
                found[key] = shard, blank(clip)._replace(starts=record.starts, runs=record.runs, failure=record.failure)
    return found | _adopt({key: stored for key, stored in found.items() if not stored[1].failure}, folder)


def _was_read_right(clip: Clip, recipe: dict[str, Any]) -> bool:
    """Decodes nothing, but for one block of a clip whose channels are averaged."""
    if clip.path.endswith(".npy"):
        return True
    seconds = recipe.get("segment_samples", 0) / recipe.get("sample_rate", 1)
    with suppress(AudioError, OSError), closing(Recording(clip.path)) as recording:
        info = recording.info
        first, last = frames_of(clip, info)
        is_short_stretch = last - first < min(round(seconds * info.sample_rate), info.frames)
        if info.notes or is_short_stretch or (first and not recording.seeks_at_once):
            return False
        if recipe.get("channel") is not None or info.channels == 1:
            return True
        recording.seek(first)
        if len(block := recording.read(min(last - first, BLOCK_VALUES // info.channels))):
            (mixer := Mixer(info.channels)).mix(block)
            return not mixer.cancels
    return False


def _read_entry(folder: Path) -> dict[int, tuple[Path, Record]]:
    """Each clip's shard and record, by its position. A damaged entry has none."""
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
                    _, record = clips.setdefault(position, (path, Record((), (), [], [])))
                    record.add(start, first, (last - first) // 4)
        # A clip that failed part of the way through has left its first rows in the shard.
        for position, reason in index["skipped"].items():
            clips[int(position)] = path, Record((), (), [], [], failure=reason)
        with suppress(OSError):
            os.utime(folder / INDEX_FILE)
        return clips
    except AudioError:
        raise
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        logger.warning("Making the cache again: %s is missing, cut short or garbled (%s)", path, error)
        return {}


def _adopt(clips: Found, folder: Path) -> Found:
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
