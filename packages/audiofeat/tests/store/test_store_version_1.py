"""Entries as release 0.1 wrote them. Their rows are constants, so that it shows when one is served."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from audiofeat import Clip, FeatureSettings, cached_features, list_store, prune_store

SETTINGS = FeatureSettings(segment_seconds=1, bands=16)
RECIPE = {
    "front_end": "paper",
    "sample_rate": 16000,
    "segment_samples": 16000,
    "hop_samples": 16000,
    "channel": None,
    "bands": 16,
    "frequency_range": [1.0, 8000.0],
    "frames": 32,
}
SCHEMA = pa.schema([("clip", pa.int64()), ("start", pa.float64()), ("values", pa.large_binary())])


def write_old_entry(cache, clips, skipped=None):
    """Two rows for each clip, of 1000 + 10 x its position + their start, in a record batch each."""
    digest = hashlib.sha256(json.dumps([1, RECIPE], sort_keys=True).encode())
    for clip in clips:
        real = Path(clip.path).resolve()
        file = [str(real), real.stat().st_size, real.stat().st_mtime_ns, True]
        digest.update(json.dumps([file, float(clip.start), float(clip.end or 0)]).encode())
    folder = cache / "features" / digest.hexdigest()[:24]
    folder.mkdir(parents=True)
    shard = folder / "00000.arrow"
    with pa.ipc.new_stream(str(shard), SCHEMA) as writer:
        for position, start in np.ndindex(len(clips), 2):
            values = np.full(16 * 32, 1000 + 10 * position + start, "<f4").tobytes()
            writer.write_batch(pa.record_batch([[position], [start], [values]], schema=SCHEMA))
    shards = {shard.name: shard.stat().st_size}
    index = {"format_version": 1, "recipe": RECIPE, "shards": shards, "skipped": skipped or {}}
    (folder / "index.json").write_text(json.dumps(index))
    return folder


def means(clips, **options):
    return cached_features(clips, SETTINGS, **options)[:].mean((1, 2)).tolist()


@pytest.fixture
def clips(record):
    return [Clip(record(f"{name}.wav", 2)) for name in "abc"]


def test_an_old_entry_keeps_its_key_and_then_serves_any_request_without_a_copy(clips, cache):
    folder = write_old_entry(cache, clips)
    assert cached_features(clips, SETTINGS).key == folder.name
    assert means(clips[::-2]) == [1020, 1021, 1000, 1001]
    [pack] = cache.rglob("*.rows")
    assert pack.samefile(folder / "00000.arrow")
    assert sum(entry.bytes for entry in list_store().entries) < 1.2 * pack.stat().st_size


def test_pruning_an_old_entry_keeps_the_rows_that_were_taken_over(clips, cache):
    used, unused = write_old_entry(cache, clips), write_old_entry(cache, clips[:1])
    means(clips)
    prune_store("stale")
    assert unused.exists()
    assert prune_store("old").left == ()
    assert not used.exists()
    assert not unused.exists()
    os.remove(clips[0].path)  # noqa: PTH107
    assert prune_store("stale").freed_bytes > 2 * 4 * 16 * 32
    assert means(clips[1:]) == [1010, 1011, 1020, 1021]


def test_an_old_entry_with_a_skipped_clip_is_read_from_a_read_only_disk(clips, cache, read_only):
    Path(clips[1].path).write_bytes(b"")
    write_old_entry(cache, clips, {"1": "empty"})
    with read_only(cache):
        assert means(clips, skip_unreadable=True) == [1000, 1001, 1020, 1021]


def test_a_clip_that_an_old_entry_skipped_is_made_and_its_leftover_rows_ignored(clips, cache):
    write_old_entry(cache, clips, {"1": "Input/output error"})
    assert [mean >= 1000 for mean in means(clips)] == [True, True, False, False, True, True]


def test_a_damaged_old_entry_is_named_and_not_served(clips, cache, caplog):
    os.truncate(shard := write_old_entry(cache, clips) / "00000.arrow", 5000)
    assert max(means(clips)) < 1000
    assert str(shard) in caplog.text
