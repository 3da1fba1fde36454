import dataclasses
import errno
import json
import pickle

import numpy as np
import pytest
import soundfile
import torch
from audiofeat import AudioError, Clip, FeatureSettings, LogMel, cache_folder, cached_features, probe, stream_segments

SETTINGS = FeatureSettings(segment_seconds=1, bands=16)


@pytest.fixture
def clips(record):
    return [Clip(record("a.wav", 2.5)), Clip(record("b.flac", 0.3, 32000)), Clip(record("c.wav", 12), 1.5, 11.6)]


@pytest.fixture
def bad_clips(tmp_path, record):
    (tmp_path / "empty.wav").touch()
    record("nan.wav", np.append(np.zeros(20 * 16000), np.nan))
    return [Clip(tmp_path / name) for name in ("empty.wav", "nan.wav", "gone.wav")]


def only(folder, pattern):
    [path] = folder.glob(pattern)
    return path


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize("front_end", ["paper", "kaldi"])
def test_the_cache_holds_the_features_of_the_streamed_segments_in_order(clips, workers, front_end):
    settings = dataclasses.replace(SETTINGS, front_end=front_end)
    features = cached_features(clips, settings, workers=workers)
    segments = np.stack([segment for clip in clips for _, segment in stream_segments(clip, settings)])
    assert features.clip_index.tolist() == [0, 0, 1] + [2] * 10
    assert features.start_seconds.tolist() == [0, 1, 0] + [1.5 + second for second in range(10)]
    torch.testing.assert_close(features[np.arange(13)], LogMel(settings)(torch.from_numpy(segments)))


def test_features_are_indexed_like_an_array(clips):
    features = cached_features(clips, SETTINGS)
    whole = torch.stack(list(features))
    for index in (3, -1, [5, 0, 5], [], slice(2, 9, 3), torch.tensor([1, 2]), features.clip_index == 1):
        assert torch.equal(features[index], whole[index])
    features[[0]].zero_()
    assert torch.equal(features[0], whole[0])


def test_a_second_run_decodes_no_audio(clips, monkeypatch):
    first = cached_features(clips, SETTINGS)
    monkeypatch.setattr(soundfile.SoundFile, "__init__", lambda *args: pytest.fail("opened a recording"))
    second = cached_features(clips, dataclasses.replace(SETTINGS, segment_seconds=1.0, hop_seconds=1), workers=2)
    assert torch.equal(second[:], first[:])


def test_the_key_changes_with_each_setting_the_clips_and_a_files_content(clips, record):
    changes = {
        "front_end": "kaldi",
        "sample_rate": 8000,
        "segment_seconds": 2,
        "hop_seconds": 0.5,
        "channel": 0,
        "bands": 20,
        "max_frequency": 500,
        "fill": "repeat",
        "source_rate": 8000,
    }
    assert set(changes) == {field.name for field in dataclasses.fields(FeatureSettings)}
    keys = [cached_features(clips, dataclasses.replace(SETTINGS, **{name: changes[name]})).key for name in changes]
    for chosen in (clips, clips[::-1], [*clips[:2], Clip(clips[2].path, 1.5)], [*clips[:2], Clip(clips[2].path)]):
        keys.append(cached_features(chosen, SETTINGS).key)
    keys.append(cached_features([*clips[:2], dataclasses.replace(clips[2], within=(1, 12))], SETTINGS).key)
    record("a.wav", 2.5)
    keys.append(cached_features(clips, SETTINGS).key)
    assert len(set(keys)) == 15


def test_nothing_is_written_beside_the_recordings(clips, tmp_path, cache):
    cached_features(clips, SETTINGS)
    assert cache_folder() == cache
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "b.flac", "c.wav"]


def test_features_pickle_without_their_data(clips):
    features = cached_features(clips, FeatureSettings())
    pickled = pickle.dumps(features)
    assert len(pickled) < 4 * features[0].numel() / 20
    assert torch.equal(pickle.loads(pickled)[:], features[:])


def test_all_bad_files_are_listed_at_once(clips, bad_clips):
    for _ in range(2):
        with pytest.raises(AudioError, match=r"^3 files .*empty\.wav.*nan\.wav: NaN.*gone\.wav.*skip_unreadable\.\Z"):
            cached_features(clips + bad_clips, SETTINGS)


def test_skipped_files_are_named_and_leave_no_segment(clips, bad_clips, caplog):
    features = cached_features(bad_clips + clips, SETTINGS, skip_unreadable=True)
    assert list(features.skipped) == [0, 1, 2]
    assert all(clip.path in caplog.text for clip in bad_clips)
    assert set(features.clip_index) == {3, 4, 5}
    assert torch.equal(features[:], cached_features(clips, SETTINGS)[:])


def test_no_usable_clip_gives_no_features(bad_clips):
    assert len(cached_features(bad_clips, SETTINGS, skip_unreadable=True)) == 0
    assert cached_features([], SETTINGS)[:].shape == (0, 16, 32)


def test_a_passing_read_error_is_not_remembered(clips, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(soundfile.SoundFile, "read", fail)
        assert len(cached_features(clips, SETTINGS, skip_unreadable=True).skipped) == 3
    assert len(cached_features(clips, SETTINGS)) == 13


@pytest.mark.parametrize("suffix", [".rows", ".jsonl", ".json"])
@pytest.mark.parametrize("harm", ["cut", "removed", "zeroed"])
def test_what_a_damaged_cache_file_held_is_made_again(clips, cache, caplog, suffix, harm):
    expected = cached_features(clips, SETTINGS, workers=1)[:]
    path = only(cache, f"features/*/*{suffix}")
    data = path.read_bytes()
    path.unlink() if harm == "removed" else path.write_bytes(data[:-100] if harm == "cut" else bytes(len(data)))
    assert torch.equal(cached_features(clips, SETTINGS)[:], expected)
    assert (str(path) in caplog.text) == (suffix == ".rows")
    caplog.clear()
    assert torch.equal(cached_features(clips, SETTINGS)[:], expected)
    assert not caplog.text


def test_a_newer_format_is_a_clear_error(clips, cache):
    cached_features(clips, SETTINGS)
    path = only(cache, "features/*/recipe.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(AudioError, match="newer petl-audiofeat"):
        cached_features(clips, SETTINGS)


def test_a_cache_folder_that_cannot_be_made_is_one_line(clips):
    with pytest.raises(AudioError, match=r"cannot write the cache in .*a\.wav \(Not a directory\)"):
        cached_features(clips, SETTINGS, cache_dir=clips[0].path)


def test_building_leaves_torchs_thread_count_alone(clips):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    cached_features(clips, SETTINGS, workers=1)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 2


def test_features_are_a_dataset_that_pickles_without_its_data(clips):
    features = cached_features(clips[::-1], FeatureSettings(segment_seconds=1))
    dataset = features.as_dataset()
    row = dataset[1]
    assert (row["path"], row["clip"], row["start"]) == (clips[2].path, 0, 2.5)
    np.testing.assert_array_equal(row["values"], features[1].numpy(), strict=True)
    chosen = dataset.filter(lambda clip: clip == 2, input_columns="clip").with_format("torch")
    assert torch.equal(chosen[:]["values"], features[-2:])
    assert len(pickle.dumps(dataset)) < row["values"].nbytes
    assert len(cached_features([], SETTINGS).as_dataset()) == 0


def test_what_reading_said_of_a_file_comes_back_with_its_stored_rows(clips, record, caplog, monkeypatch):
    cut = record("cut.wav", 4)
    cut.write_bytes(cut.read_bytes()[:-70000])
    first = cached_features([*clips, Clip(cut)], SETTINGS)
    [note] = probe(cut).notes
    assert first.notes == {3: (note,)}
    caplog.clear()
    monkeypatch.setattr("audiofeat.audio.reading._opened", lambda path: pytest.fail("opened a recording"))
    assert cached_features([Clip(cut), clips[0]], SETTINGS).notes == {0: (note,)}
    assert caplog.messages == [f"{cut.resolve()}: {note}"]
