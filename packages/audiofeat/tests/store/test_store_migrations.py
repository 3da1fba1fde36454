"""Entries as release 0.1 wrote them. Their rows are constants, so that it shows when one is served."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from audiofeat import (
    Clip,
    EncoderSettings,
    FeatureSettings,
    cached_embeddings,
    cached_features,
    list_store,
    load_encoder,
    prune_store,
)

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


def write_old_entry(cache, clips, skipped=None, kind="features", recipe=RECIPE, rows=2):
    """Rows of 1000 + 10 x their clip's position + their start, in a record batch each."""
    digest = hashlib.sha256(json.dumps([1, recipe], sort_keys=True).encode())
    for clip in clips:
        real = Path(clip.path).resolve()
        file = [str(real), real.stat().st_size, real.stat().st_mtime_ns, True]
        digest.update(json.dumps([file, float(clip.start), float(clip.end or 0)]).encode())
    folder = cache / kind / digest.hexdigest()[:24]
    folder.mkdir(parents=True)
    shard = folder / "00000.arrow"
    with pa.ipc.new_stream(str(shard), SCHEMA) as writer:
        for position, start in np.ndindex(len(clips), rows):
            values = np.full(16 * 32, 1000 + 10 * position + start, "<f4").tobytes()
            writer.write_batch(pa.record_batch([[position], [start], [values]], schema=SCHEMA))
    shards = {shard.name: shard.stat().st_size}
    index = {"format_version": 1, "recipe": recipe, "shards": shards, "skipped": skipped or {}}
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


def with_stale_length(path):
    """As a recorder leaves a WAV when its battery dies: the header owns to half of the samples."""
    data = bytearray(Path(path).read_bytes())
    samples_at = data.index(b"data") + 8
    half = (len(data) - samples_at) // 2
    data[4:8], data[samples_at - 4 : samples_at] = (
        (samples_at - 8 + half).to_bytes(4, "little"),
        half.to_bytes(4, "little"),
    )
    Path(path).write_bytes(data)


def test_features_that_the_release_read_wrongly_are_made_again_and_the_rest_kept(clips, cache, record):
    with_stale_length(stale := record("stale.wav", 4))
    wanted = [clips[0], Clip(stale), Clip(clips[1].path, 0.5, 0.7), Clip(record("d.mp3", 4), 1, 3), clips[2]]
    folder = write_old_entry(cache, wanted)
    for _ in range(2):
        features = cached_features(wanted, SETTINGS)
        assert features.clip_index.tolist() == [0, 0, 1, 1, 1, 1, 2, 3, 3, 4, 4]
        assert features.clip_index[features[:].mean((1, 2)).numpy() >= 1000].tolist() == [0, 0, 4, 4]
        assert features.key == folder.name


def test_embeddings_that_the_release_read_wrongly_are_made_again_and_the_rest_kept(clips, cache, tiny_passt):
    with_stale_length(clips[1].path)
    encoder = load_encoder(settings := EncoderSettings(tiny_passt))
    recipe = {"identity": encoder.identity, "width": encoder.width}
    write_old_entry(cache, clips, kind="embeddings", recipe=recipe, rows=1)
    embeddings = cached_embeddings([clip.path for clip in clips], settings)
    assert [float(each.mean()) for each in embeddings[::2]] == [1000, 1020]
    np.testing.assert_allclose(embeddings[1], encoder.embed([clips[1].path])[0], atol=1e-5)


@pytest.mark.parametrize("kind", ["triggered", "expanded", "damaged"])
def test_rows_that_were_stored_with_shifted_times_are_made_again_once(clips, cache, record, kind):
    samples = np.random.default_rng(0).integers(-999, 999, 64000, np.int16)
    if kind == "triggered":
        samples[16000:16256] = [-1] * 8 + [1] + [-1] * 23 + [0] * 224
    path = record("a.mp3", samples) if kind == "damaged" else record(f"{kind}1T.WAV", samples, subtype="PCM_16")
    if kind != "triggered":
        content = path.read_bytes()
        harmed = content[:3000] + bytes(999) + content[3999:]
        path.write_bytes(harmed if kind == "damaged" else content + b"guan\6\0\0\0TE: 2\n")
    wanted = [clips[0], Clip(path)]
    expected = means(wanted)
    [pack] = cache.rglob("*.rows")
    pack.write_bytes(pack.read_bytes()[:16] + np.full(len(expected) * 16 * 32, 1000, "<f4").tobytes())
    lines = [json.loads(line)[:8] for line in pack.with_suffix(".jsonl").read_text().splitlines()]
    for line in lines:
        line[6] = ["A damaged stretch inside it is left out."] if line[2][0].endswith(".mp3") else []
    pack.with_suffix(".jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert means(wanted) == [1000, 1000, *expected[2:]]
    size = pack.stat().st_size
    assert means(wanted) == [1000, 1000, *expected[2:]]
    assert pack.stat().st_size == size
