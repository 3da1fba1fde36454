import numpy as np
import pytest
import torch
from audiofeat import AudioError, EncoderSettings, cached_embeddings, load_encoder


@pytest.fixture
def save(tmp_path):
    def write(name, array):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, array)

    return write


def embed(folder, paths, **options):
    return list(cached_embeddings(paths, EncoderSettings("precomputed", folder=folder, **options)))


def test_a_clip_finds_its_array_by_sub_folder_then_by_name(tmp_path, save):
    for value, name in enumerate(["dev/a.npy", "val/a.npy", "a.npy", " b, 1.5.npy", "c.wav.npy", "-id.7.npy"]):
        save(name, np.full(4, value))
    clips = ["/audio/dev/a.wav", "audio/val/a.WAV", "test/a.flac", "dev/ b, 1.5.wav", "c.wav", "-id.7"]
    assert [each[0, 0] for each in embed(tmp_path, clips)] == [0, 1, 2, 3, 4, 5]


def test_two_clips_of_one_name_may_not_share_an_array(tmp_path, save):
    save("a.npy", np.ones(4))
    assert len(embed(tmp_path, ["dev/a.wav", "dev/a.wav"])) == 2
    with pytest.raises(AudioError, match=r"dev/a\.wav and val/a\.wav would both read .*sub-folders"):
        embed(tmp_path, ["dev/a.wav", "val/a.wav"])


@pytest.mark.parametrize(
    "convert", [np.float16, np.int64, np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a[None]]
)
def test_arrays_as_users_save_them_give_the_same_embeddings(tmp_path, save, convert):
    save("a.npy", convert(np.arange(12.0).reshape(3, 4)))
    torch.testing.assert_close(embed(tmp_path, ["a.wav"]), [torch.arange(12.0).view(3, 4)])


@pytest.mark.parametrize(
    ("options", "expected"), [({}, [0, 1, 2, 3]), ({"positions": 2}, [0.5, 2.5]), ({"output": "scene"}, [1.5])]
)
def test_positions_are_averaged_down(tmp_path, save, options, expected):
    save("a.npy", np.arange(4.0)[:, None])
    assert embed(tmp_path, ["a.wav"], **options)[0].flatten().tolist() == expected


def test_an_array_saved_again_is_read_again(tmp_path, save):
    for rows in (1, 2):
        save("a.npy", np.ones((rows, 4)))
        assert len(embed(tmp_path, ["a.wav"])[0]) == rows


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((2, 5)), r"width 5, but .*a\.npy has 4"),
        (np.full((2, 4), np.nan), "NaN"),
        (np.ones((0, 4)), r"\(0, 4\)"),
        (np.ones((2, 2, 4)), r"\(2, 2, 4\)"),
        (np.array(["dog"]), "expected numbers"),
        (np.array([{}]), "not a whole .npy file of numbers"),
    ],
)
def test_a_bad_array_is_named_with_the_cause(tmp_path, save, array, cause):
    save("a.npy", np.ones((2, 4)))
    save("b.npy", array)
    with pytest.raises(AudioError, match=rf"b\.npy: .*{cause}"):
        embed(tmp_path, ["a.wav", "b.wav"])


@pytest.mark.parametrize("kept", [0, 20, 140])
def test_a_truncated_array_is_named_even_if_it_is_the_first(tmp_path, save, kept):
    save("b.npy", np.ones((2, 4)))
    (tmp_path / "a.npy").write_bytes((tmp_path / "b.npy").read_bytes()[:kept])
    with pytest.raises(AudioError, match=r"^1 file .*a\.npy: not a whole"):
        embed(tmp_path, ["a.wav", "b.wav"])


def test_a_folder_without_arrays_is_named(tmp_path):
    with pytest.raises(AudioError, match=r"holds no usable \.npy"):
        load_encoder(EncoderSettings("precomputed", folder=tmp_path))
    with pytest.raises(AudioError, match="nowhere: there is no such folder"):
        load_encoder(EncoderSettings("precomputed", folder=tmp_path / "nowhere"))
