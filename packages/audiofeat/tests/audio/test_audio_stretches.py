from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from audiofeat import Clip, stream_channels
from audiofeat.audio import stretches
from audiofeat.store.migrations import _was_read_right

RATE = 24000
THIN = {"bitrate_mode": "CONSTANT", "compression_level": 0.8}


def write(path, seed=0, **options):
    samples = np.random.default_rng(seed).normal(0, 0.1, 20 * RATE) * np.sin(np.arange(20 * RATE) / 3000) ** 8
    soundfile.write(path, samples, RATE, **options)
    with soundfile.SoundFile(path) as file:
        return file.read(dtype="float32", always_2d=True)


def read(path, first, count=RATE // 2):
    return np.concatenate(list(stream_channels(Clip(path, first / RATE, (first + count) / RATE))))


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(stretches, "_RECENT_VALUES", RATE)


@pytest.mark.parametrize(("name", "options"), [("a.mp3", THIN), ("a.mp3", {}), ("a.ogg", {}), ("a.flac", {})])
@pytest.mark.parametrize("order", [sorted, list])
def test_stretches_have_the_very_samples_of_a_whole_read(tmp_path, capfd, name, options, order):
    whole = write(path := tmp_path / name, **options)
    firsts = order([*np.random.default_rng(0).integers(0, 20 * RATE, 40).tolist(), 20 * RATE - 2000])
    with ThreadPoolExecutor(3) as pool:
        for first, found in zip(firsts, pool.map(lambda first: read(path, first), firsts), strict=True):
            np.testing.assert_array_equal(found, whole[first : first + RATE // 2])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("step", "passes"), [(1, 1), (-1, 5)])
def test_overlapping_stretches_of_an_mp3_take_a_few_passes_in_any_order(tmp_path, monkeypatch, step, passes):
    whole = write(path := tmp_path / "a.mp3")
    decoded, real = [], soundfile.SoundFile.read

    def counted(*args, **kwargs):
        decoded.append(len(block := real(*args, **kwargs)))
        return block

    monkeypatch.setattr(soundfile.SoundFile, "read", counted)
    monkeypatch.setattr(soundfile.SoundFile, "seek", lambda *args: pytest.fail("a seek scans from the start"))
    for first in range(0, len(whole), RATE // 5)[::step]:
        np.testing.assert_array_equal(read(path, first), whole[first : first + RATE // 2])
    assert len(whole) <= sum(decoded) <= passes * len(whole)


def test_a_file_that_changes_between_stretches_is_read_anew(tmp_path):
    write(path := tmp_path / "a.mp3")
    read(path, RATE)
    whole = write(path, seed=1)
    np.testing.assert_array_equal(read(path, RATE), whole[RATE : RATE + RATE // 2])


def test_what_format_1_has_wrong_is_told_from_what_it_has_right(record):
    noise = np.random.default_rng(0).normal(0, 0.1, 48000)
    plain, mp3 = record("a.wav", noise), record("a.mp3", noise)
    opposed = record("b.wav", np.stack([noise, -noise], axis=1))
    (joined := plain.with_name("c.wav")).write_bytes(plain.read_bytes() * 2)
    right = [(Clip(plain), None, 5), (Clip(plain, 1, 3), None, 2), (Clip(mp3), None, 2), (Clip(opposed), 0, 2)]
    wrong = [(Clip(plain, 1, 2), None, 2), (Clip(mp3, 1), None, 1), (Clip(opposed), None, 0), (Clip(joined), None, 0)]
    cases = [(clip, {"channel": channel, "segment_samples": seconds}) for clip, channel, seconds in right + wrong]
    assert [_was_read_right(*case) for case in cases] == [True] * 4 + [False] * 4
    assert not _was_read_right(Clip(plain.with_name("missing.wav")), {})
