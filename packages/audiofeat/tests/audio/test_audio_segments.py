import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from audiofeat import AudioError, Clip, EncoderSettings, FeatureSettings, mono_samples, stream_segments, stream_windows
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def long_noise(tmp_path_factory):
    samples = np.random.default_rng(0).uniform(-0.4, 0.5, 400_000).astype(np.float32)
    soundfile.write(path := tmp_path_factory.mktemp("noise") / "a.wav", samples, 16000, "FLOAT")
    return path, samples


@given(length=st.integers(2048, 300_000), hop=st.integers(3000, 300_000), first=st.integers(0, 100_000))
def test_segments_are_the_sliding_windows_less_their_means(long_noise, length, hop, first):
    path, samples = long_noise
    settings = FeatureSettings(segment_seconds=length / 16000, hop_seconds=hop / 16000)
    starts, segments = zip(*stream_segments(Clip(path, first / 16000), settings), strict=True)
    expected = np.lib.stride_tricks.sliding_window_view(samples[first:].astype(float), length)[::hop]
    np.testing.assert_allclose(segments, expected - expected.mean(axis=1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(starts, (first + hop * np.arange(len(expected))) / 16000)


def test_streamed_resampling_equals_resampling_the_whole_file(long_noise):
    path, samples = long_noise
    segments = [segment for _, segment in stream_segments(Clip(path), FeatureSettings(sample_rate=22050))]
    expected = soxr.resample(samples, 16000, 22050).reshape(5, -1)
    expected = expected - expected.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(np.stack(segments)[:, 200:-200], expected[:, 200:-200], atol=1e-5)


def test_154_86_seconds_in_30_second_windows_every_15_are_9_segments(record):
    settings = FeatureSettings(sample_rate=1000, segment_seconds=30, hop_seconds=15)
    starts = [start for start, _ in stream_segments(Clip(record("a.wav", 154.86, 2000)), settings)]
    assert starts == [0, 15, 30, 45, 60, 75, 90, 105, 120]


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 52734])
def test_a_file_of_exactly_two_segments_gives_two_at_any_rate(record, rate):
    assert len(list(stream_segments(Clip(record("a.wav", 2, rate)), FeatureSettings(segment_seconds=1)))) == 2


def test_a_short_file_is_padded_after_its_offset_is_removed(record):
    wave = np.tile([0.01, -0.01], 4000)
    [(start, segment)] = stream_segments(Clip(record("a.wav", wave + 0.03)), FeatureSettings())
    assert start == 0
    np.testing.assert_allclose(segment, np.pad(wave, (0, 72000)), atol=1e-8)


@pytest.mark.parametrize(
    ("start", "end", "first"),
    [(10, 10.4, 9.2), (0.1, 0.5, 0), (0, 0.5, 0), (24.5, 24.9, 23), (24, None, 23), (24, 99, 23)],
)
def test_a_short_stretch_takes_its_surroundings_from_the_file(long_noise, start, end, first):
    path, samples = long_noise
    [(found, segment)] = stream_segments(Clip(path, start, end), FeatureSettings(segment_seconds=2))
    expected = samples[round(first * 16000) :][:32000]
    assert found == pytest.approx(first)
    np.testing.assert_allclose(segment, expected - expected.mean(), atol=1e-6)


@given(rate=st.integers(2000, 96000), start=st.floats(0, 24.9), seconds=st.floats(0.001, 1.99))
def test_a_short_stretch_is_never_padded_at_any_rate(long_noise, rate, start, seconds):
    settings = FeatureSettings(sample_rate=rate, segment_seconds=2.0001)
    [(found, segment)] = stream_segments(Clip(long_noise[0], start, start + seconds), settings)
    assert len(segment) == settings.segment_samples
    assert segment[-1] != 0
    assert found - 1e-3 < start < min(start + seconds, 25) < found + 2.001


@pytest.mark.parametrize(("start", "end"), [(0, None), (0.1, 0.2)])
def test_a_short_file_can_be_filled_with_its_own_sound(record, start, end):
    wave = np.random.default_rng(0).normal(0, 0.1, 6000)
    settings = FeatureSettings(segment_seconds=1, fill="repeat")
    [(found, segment)] = stream_segments(Clip(record("a.wav", wave), start, end), settings)
    expected = np.concatenate([wave, wave, wave[:4000]])
    assert found == 0
    np.testing.assert_allclose(segment, expected - expected.mean(), atol=1e-6)


def test_a_file_of_one_sample_is_still_a_segment(record):
    [(_, segment)] = stream_segments(Clip(record("a.wav", np.array([0.5]), 96000)), FeatureSettings())
    np.testing.assert_array_equal(segment, np.zeros(80000))


def test_streaming_holds_a_small_part_of_a_long_file(record):
    clip = Clip(record("a.wav", np.zeros(600 * 8000, np.int16), 8000, "PCM_16"))
    tracemalloc.start()
    count = sum(1 for _ in stream_segments(clip, FeatureSettings()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 120
    assert peak < 600 * 16000 * 4 / 10


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("front_end", "mfcc"),
        ("sample_rate", 0),
        ("sample_rate", 10**9),
        ("segment_seconds", 0.01),
        ("segment_seconds", 1e9),
        ("segment_seconds", float("nan")),
        ("hop_seconds", 0),
        ("hop_seconds", float("inf")),
        ("channel", -1),
        ("bands", 0),
        ("max_frequency", 9000),
        ("source_rate", 0),
    ],
)
def test_a_bad_feature_setting_is_named(option, value):
    with pytest.raises(AudioError, match=option):
        FeatureSettings(**{option: value})


@pytest.mark.parametrize(
    ("option", "value"),
    [("output", "all"), ("positions", 0), ("patch_stride", 0), ("folder", "x"), ("name", "precomputed")],
)
def test_a_bad_encoder_setting_is_named(option, value):
    with pytest.raises(AudioError, match="folder" if option == "name" else option):
        EncoderSettings(**{option: value})


@pytest.mark.parametrize(
    ("within", "first", "last"), [((9.8, 99), 9.8, 11.8), ((0, 10.5), 8.5, 10.5), ((9.9, 10.6), 9.9, 10.6)]
)
def test_surroundings_stop_at_their_bounds_and_the_rest_is_filled(long_noise, within, first, last):
    path, samples = long_noise
    [(found, segment)] = stream_segments(
        Clip(path, 10, 10.4, within), FeatureSettings(segment_seconds=2, fill="repeat")
    )
    expected = np.resize(samples[round(first * 16000) : round(last * 16000)], 32000)
    assert found == pytest.approx(first)
    np.testing.assert_allclose(segment, expected - expected.mean(), atol=1e-6)


def test_with_a_source_rate_a_faster_file_or_array_is_heard_as_the_same_sound_at_that_rate(record):
    def tone(hertz, rate):
        return 0.3 * np.sin(2 * np.pi * hertz * np.arange(rate) / rate)

    settings, fast = FeatureSettings(segment_seconds=1, source_rate=8000), tone(1000, 48000) + tone(6000, 48000)
    sources = [Clip(record("fast.wav", fast, 48000)), Clip(record("slow.wav", tone(1000, 8000), 8000))]
    for source in [*sources, mono_samples(fast, 48000, 16000, source_rate=8000)]:
        [(_, segment)] = stream_segments(source, settings)
        np.testing.assert_allclose(segment[500:-500], tone(1000, 16000)[500:-500], atol=1e-4)
    assert settings.frequency_range == (1, 4000)


@given(count=st.integers(1, 9), hop=st.integers(3000, 60_000))
def test_runs_of_windows_are_the_samples_from_their_first_segment_to_their_last(long_noise, count, hop):
    path, samples = long_noise
    runs = list(stream_windows(Clip(path), FeatureSettings(segment_seconds=2, hop_seconds=hop / 16000), count))
    assert sum(1 + (len(run) - 32000) / hop for _, run in runs) == 1 + (len(samples) - 32000) // hop
    for index, (start, run) in enumerate(runs):
        assert start == index * count * hop / 16000
        assert np.ptp(run - samples[index * count * hop :][: len(run)]) < 1e-6
