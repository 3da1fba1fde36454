import pickle

import numpy as np
import pytest
import torch
from audiofeat import AudioError, EncoderSettings, UnreadableFilesError, cached_embeddings, list_store, load_encoder
from audiofeat.encoders.passt import PasstEncoder


@pytest.fixture
def arrays(tmp_path):
    arrays = [np.full((length, 3), length, np.float32) for length in (1, 4, 2)]
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
    return [array.tolist() for array in arrays]


def test_one_path_or_a_folder_gives_what_a_list_does(record, tmp_path, tiny_passt):
    paths, settings = [record("x/a.wav", 1), record("x/y/b.flac", 2)], EncoderSettings(tiny_passt)
    expected = load_encoder(settings).embed(paths)
    torch.testing.assert_close(cached_embeddings(str(paths[1]), settings)[:], expected[1:])
    embeddings = cached_embeddings(tmp_path / "x", settings)
    torch.testing.assert_close(embeddings[:], expected)
    assert embeddings.paths == [str(path) for path in paths]
    assert [entry.title for entry in list_store().entries] == [f"sequence embeddings by {tiny_passt}"]
    (tmp_path / "none").mkdir()
    with pytest.raises(AudioError, match="none holds no recordings"):
        cached_embeddings(tmp_path / "none", settings)


def test_only_new_files_are_checked_and_embedded(record, tiny_passt, monkeypatch):
    old, new = record("old.wav", 1), record("new.wav", 1)
    cached_embeddings([old], EncoderSettings(tiny_passt))
    seen = []
    for name in ("check_source", "embed_source"):
        real = getattr(PasstEncoder, name)
        monkeypatch.setattr(PasstEncoder, name, lambda self, path, real=real: seen.append(path) or real(self, path))
    assert len(cached_embeddings([new, old], EncoderSettings(tiny_passt))) == 2
    assert seen == [str(new)] * 2


def test_embeddings_are_sliced_like_a_list(arrays, tmp_path):
    embeddings = cached_embeddings(tmp_path, EncoderSettings("precomputed", folder=tmp_path))
    for part in (slice(None), slice(1, 9), slice(None, None, -2), slice(0)):
        assert [each.tolist() for each in embeddings[part]] == arrays[part]
    assert embeddings[-1].tolist() == embeddings[torch.tensor(2)].tolist() == arrays[2]


def test_bad_files_are_skipped_and_named_only_when_asked(arrays, tmp_path, caplog):
    paths, settings = ["0.wav", "gone.wav", "2.wav"], EncoderSettings("precomputed", folder=tmp_path)
    embeddings = cached_embeddings(paths, settings, skip_unreadable=True)
    assert [each.tolist() for each in embeddings] == arrays[::2]
    assert (embeddings.clip_index.tolist(), list(embeddings.skipped)) == ([0, 2], [1])
    assert "gone.npy" in caplog.text
    with pytest.raises(UnreadableFilesError, match=r"gone\.npy"):
        cached_embeddings(paths, settings)


def test_embeddings_of_any_length_are_a_dataset(arrays, tmp_path):
    paths, settings = ["2.wav", "0.wav", "1.wav", "2.wav"], EncoderSettings("precomputed", folder=tmp_path)
    dataset = pickle.loads(pickle.dumps(cached_embeddings(paths, settings).as_dataset()))
    assert [row["path"] for row in dataset] == paths
    assert [row["values"].tolist() for row in dataset] == [arrays[index] for index in (2, 0, 1, 2)]
