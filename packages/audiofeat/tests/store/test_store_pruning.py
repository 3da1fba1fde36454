import json
import os
import time

import pytest
import torch
from audiofeat import AudioError, Clip, FeatureSettings, cached_features, list_store, manage_store, prune_store
from audiofeat.store.cache import _Request
from audiofeat.store.features import feature_recipe

SETTINGS = FeatureSettings(segment_seconds=1, bands=16)
OTHER = FeatureSettings("kaldi", 8000, 2, 0.5, channel=0, bands=8)
ROW_BYTES = 4 * 16 * 32


@pytest.fixture
def clips(record):
    return [Clip(record(f"site/{name}.wav", seconds)) for name, seconds in {"a": 2, "b": 3, "c/d": 4}.items()]


def missing(clips, settings=SETTINGS):
    request = _Request("features", feature_recipe(settings), clips, None)
    request.look()
    return [position for position, key in enumerate(request.keys) if key in request.missing]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def age(entry, days):
    os.utime(entry.folder / "recipe.json", (time.time() - days * 86400,) * 2)


def test_the_listing_says_what_is_stored_of_which_files(clips, cache, tmp_path):
    assert str(list_store()) == f"The store in {cache} is empty."
    cached_features(clips[2:], OTHER)
    age(list_store().entries[0], 3)
    cached_features([*clips, Clip(clips[0].path, 1)], SETTINGS)
    os.remove(clips[1].path)  # noqa: PTH107
    new, old = list_store().entries
    assert new.title == "paper features at 16 kHz, 16 bands to 8000 Hz, 1 s segments"
    assert old.title == "kaldi features at 8 kHz, 8 bands to 4000 Hz, 2 s segments every 0.5 s, channel 0"
    assert (new.files, new.stale_files, new.source) == (3, 1, str(tmp_path.resolve() / "site"))
    assert new.bytes + old.bytes == size_of(cache)
    assert (new.last_used - old.last_used).days == 3
    assert f"{new.bytes / 1000:.1f} kB        3        1  {new.last_used.date()}  {new.title}" in str(list_store())
    assert list_store(unused_days=2).entries == (old,)


def test_pruning_frees_the_rows_of_gone_and_changed_files_and_keeps_the_rest(clips, cache, record):
    cached_features(clips, SETTINGS)
    os.remove(clips[0].path)  # noqa: PTH107
    record("site/b.wav", 1)
    expected, before = cached_features(clips[1:], SETTINGS)[:], size_of(cache)
    pruning = prune_store()
    assert pruning.freed_bytes == before - size_of(cache)
    assert 5 * ROW_BYTES < pruning.freed_bytes < 6 * ROW_BYTES
    assert missing(clips[1:]) == []
    assert torch.equal(cached_features(clips[1:], SETTINGS)[:], expected)
    assert prune_store().freed_bytes == 0


def test_a_pack_is_not_copied_to_free_a_sliver_of_it(record, cache):
    clips = [Clip(record("long.wav", 150)), Clip(short := record("short.wav", 1))]
    expected = cached_features(clips, SETTINGS, workers=1)[:150]
    [pack] = cache.rglob("*.rows")
    short.unlink()
    prune_store()
    [entry] = list_store().entries
    assert (entry.files, entry.stale_files, pack.exists()) == (1, 0, True)
    assert torch.equal(cached_features([clips[0], Clip(record("new.wav", 1))], SETTINGS)[:150], expected)


def test_using_an_entry_saves_it_from_pruning_by_age(clips):
    for settings in (SETTINGS, OTHER):
        cached_features(clips, settings)
    for entry in list_store().entries:
        age(entry, 40)
    cached_features(clips[:1], OTHER)
    prune_store("all", unused_days=30)
    assert (missing(clips), missing(clips, OTHER)) == ([0, 1, 2], [])


def test_what_a_job_is_using_is_left_and_named(clips):
    features = cached_features(clips, SETTINGS)
    cached_features(clips, OTHER)
    [left] = prune_store("all").left
    assert left == "paper features at 16 kHz, 16 bands to 8000 Hz, 1 s segments: a running job is using it"
    assert (missing(clips), missing(clips, OTHER)) == ([], [0, 1, 2])
    del features
    assert prune_store("all").left == ()
    assert list_store().entries == ()


@pytest.mark.parametrize("what", ["stale", "old", "all"])
def test_only_what_the_store_wrote_is_removed(clips, cache, what):
    cached_features(clips, SETTINGS)
    [entry] = list_store().entries
    theirs = [entry.folder / name for name in ("notes.jsonl", "notes.rows", "my/recipe.json")]
    theirs += [cache / name for name in ("weights/passt.pt", "features/mine/index.json", f"a/{'0' * 24}/index.json")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    prune_store(what)
    assert all(path.read_text() == "mine" for path in theirs)
    assert missing(clips) == ([0, 1, 2] if what == "all" else [])


def test_a_disk_that_fills_while_pruning_loses_nothing(record, cache):
    resource = pytest.importorskip("resource")
    clips = [Clip(record(f"{index}.wav", 150)) for index in range(5)]
    settings = FeatureSettings()
    cached_features(clips, settings)
    os.remove(clips[0].path)  # noqa: PTH107
    before, limits = size_of(cache), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (before // 2, limits[1]))
    try:
        [left] = prune_store().left
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in left
    assert (size_of(cache), missing(clips[1:], settings)) == (before, [])


def test_a_newer_format_is_left(clips):
    cached_features(clips, SETTINGS)
    [entry] = list_store().entries
    (entry.folder / "recipe.json").write_text(json.dumps({"format_version": 3}))
    assert "newer petl-audiofeat" in prune_store("all").left[0]
    assert list(entry.folder.glob("*.rows"))


def test_bad_arguments_are_refused(clips):
    with pytest.raises(AudioError, match="one of stale, old, all"):
        prune_store("everything")
    for days in (-1, float("nan")):
        with pytest.raises(AudioError, match="unused_days"):
            prune_store("all", unused_days=days)
    with pytest.raises(AudioError, match="not a folder"):
        list_store(cache_dir=clips[0].path)


def test_the_command_lists_unless_it_is_told_to_prune(clips):
    cached_features(clips, SETTINGS)
    assert manage_store().entries[0].files == 3
    assert manage_store(prune="all").freed_bytes > 9 * 4 * 16 * 32
    assert not manage_store().entries
