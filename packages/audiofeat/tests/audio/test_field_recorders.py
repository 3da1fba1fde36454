"""Files as the AudioMoth firmware and the GUANO specification describe them."""

import numpy as np
import pytest
import soxr
from audiofeat import Clip, DeadTime, FeatureSettings, find_audio, probe, read_audio, stream_channels, stream_windows


def with_chunk(path, name, text, place=None):
    content = path.read_bytes()
    chunk = name + len(text).to_bytes(4, "little") + text + bytes(len(text) % 2)
    split = content.index(place) if place else len(content)
    path.write_bytes(content[:split] + chunk + content[split:])
    return path


def marker(blocks):
    return np.array([1 if blocks >> bit & 1 else -1 for bit in range(32)] + [0] * 224, np.int16)


def burst(frames):
    return np.random.default_rng(frames).integers(-9000, 9000, frames, np.int16)


@pytest.mark.parametrize("kind", ["as written", "renamed", "never closed"])
def test_a_triggered_file_has_silence_for_each_stretch_that_was_skipped(tmp_path, record, kind):
    first, second = burst(16384 - 244), burst(16384)
    stored = np.concatenate([first, marker(6400), second, marker(64), marker(3), second, marker(1)])
    path = record("pond.wav" if kind == "renamed" else "20240501_200000T.WAV", stored, 48000, "PCM_16")
    if kind == "renamed":
        with_chunk(path, b"LIST", b"INFOICMT\x2c\0\0\0by AudioMoth 24. Amplitude threshold was 64.", b"data")
    if kind == "never closed":
        path.write_bytes(path.read_bytes()[:40] + bytes(4) + path.read_bytes()[44:])
    expected = np.concatenate([first, np.zeros(6400 * 256), second, np.zeros(67 * 256), second, np.zeros(256)]) / 2**15
    np.testing.assert_array_equal(np.concatenate(list(stream_channels(Clip(path))))[:, 0], expected)
    np.testing.assert_array_equal(np.concatenate(list(stream_channels(Clip(path, 34.5))))[:, 0], expected[1656000:])
    actual, whole = read_audio(path, 22050), soxr.resample(expected, 48000, 22050)
    np.testing.assert_allclose(actual[200:-200], (whole - whole.mean())[200:-200], atol=1e-5)
    if kind == "as written":
        record("20240501_200000.WAV", expected, 48000)
        assert len(find_audio(tmp_path)) == 1


def test_a_call_three_hours_into_a_triggered_file_has_its_time_and_the_rest_is_dead(record):
    blocks = (3 * 3600 - 1) * 384000 // 256
    path = record("200000T.WAV", np.concatenate([burst(384000), marker(blocks), burst(768000)]), 384000, "PCM_16")
    assert probe(path).seconds == 10802
    settings = FeatureSettings("kaldi", 1000, segment_seconds=1, source_rate=8000)
    runs = stream_windows(Clip(path), settings, 100, dead := DeadTime())
    loud = [start + second for start, run in runs for second in np.flatnonzero(run.reshape(-1, 1000).std(1) > 0.004)]
    assert loud == [0, 10800, 10801]
    assert dead.spans.tolist() == [[1, 10800]]


@pytest.mark.parametrize(
    ("rate", "fields", "true_rate"),
    [
        (38400, "TE: 10\nSamplerate: 384000", 384000),
        (38400, "TE:10", 384000),
        (44100, "Samplerate: 44100\r\nTE: 10", 441000),
        (384000, "TE: 10\nSamplerate: 384000", 384000),
        (256000, "TE: 1\nSamplerate: 256000", 256000),
        (48000, "Samplerate: 384000\nWA|TE: 10\nNOTE: 10", 48000),
    ],
)
@pytest.mark.parametrize("place", [b"data", None])
def test_a_time_expanded_file_is_read_at_its_true_rate(record, rate, fields, true_rate, place):
    path = record("bat.wav", np.sin(2 * np.pi * 20000 * np.arange(true_rate // 10) / true_rate), rate)
    info = probe(with_chunk(path, b"guan", f"GUANO|Version: 1.0\n{fields}\n".encode(), place))
    assert (info.sample_rate, info.seconds, info.time_expansion) == (true_rate, 0.1, true_rate // rate)
    assert np.abs(np.fft.rfft(read_audio(path, 100000))).argmax() * 10 == 20000
