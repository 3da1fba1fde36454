import numpy as np
import pytest
import soundfile
from audiofeat import Clip, DeadTime, FeatureSettings, stream_windows
from audiofeat.audio import dead_time
from hypothesis import given
from hypothesis import strategies as st

RATE = 8000


def noise(seconds, deviation=0.05, channels=()):
    return np.random.default_rng(0).normal(0, deviation, (round(seconds * RATE), *channels))


def dead_in(path, start=0, **settings):
    list(stream_windows(Clip(path, start), FeatureSettings(segment_seconds=1, **settings), 4, dead := DeadTime()))
    return dead.spans


@given(
    stretches=st.lists(st.tuples(st.integers(1, 9000), st.integers(160, 30000)), max_size=5),
    gain=st.sampled_from([1e-6, 1, 1e4]),
    block=st.integers(100, 50000),
)
def test_zeros_are_found_to_the_sample_at_any_gain_and_in_blocks_of_any_size(stretches, gain, block):
    edges = np.cumsum(stretches, dtype=int).reshape(-1, 2)
    samples = gain * noise(edges.max(initial=0) / RATE + 0.1)
    for start, end in edges:
        samples[start:end] = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dead_time, "BLOCK_VALUES", block)
        spans = DeadTime.of(samples, RATE).spans
    # A live sample or two between dead stretches may be no more than flicker.
    if all(live > 2 for live, _ in stretches):
        np.testing.assert_array_equal(spans, edges / RATE)
    assert np.diff(spans).sum() == pytest.approx(np.diff(edges).sum() / RATE, abs=0.002)


@pytest.mark.parametrize(("subtype", "step"), [("PCM_16", 2**16), ("PCM_24", 2**8)])
def test_a_converter_that_only_flickers_is_dead_in_a_file_as_in_an_array(record, subtype, step):
    samples = (noise(30) * 2**31).astype(np.int32)
    samples[10 * RATE :] = step * (40 + np.random.default_rng(0).integers(-1, 2, 20 * RATE))
    path = record("a.wav", samples[:-7], RATE, subtype)
    for spans in (dead_in(path), dead_in(path, 3), DeadTime.of(*soundfile.read(path)).spans):
        np.testing.assert_array_equal(spans, [[10, 30 - 7 / RATE]])


@pytest.mark.parametrize(("value", "seconds"), [(0.01, 0.03), (1.0, 3)])
def test_a_stuck_value_is_dead(value, seconds):
    samples = noise(5)
    samples[RATE : round((1 + seconds) * RATE)] = value
    np.testing.assert_allclose(DeadTime.of(samples, RATE).spans, [[1, 1 + seconds]])


@pytest.mark.parametrize(
    ("samples", "subtype"),
    [
        (noise(9, 2 / 2**15), "PCM_16"),
        (noise(9, 1e-6), "PCM_24"),
        (noise(9, 1e-12), "FLOAT"),
        ((50 * np.sin(np.arange(9 * RATE) * 2 * np.pi * 3 / RATE)).clip(-1, 1), "PCM_16"),
        (0.003 * np.sin(np.arange(9 * RATE) * 2 * np.pi * 10 / RATE), "PCM_16"),
    ],
    ids=["quiet 16 bits", "quiet 24 bits", "quiet floats", "clipped", "a faint hum"],
)
def test_quiet_and_clipped_audio_is_live(record, samples, subtype):
    assert dead_in(record("a.wav", samples, RATE, subtype)).shape == (0, 2)


def test_only_the_channels_that_are_read_count(record):
    samples = noise(4, channels=(2,))
    samples[:, 0], samples[3 * RATE :, 1] = 0, 0
    path = record("a.wav", samples, RATE)
    assert dead_in(path).tolist() == DeadTime.of(samples, RATE).spans.tolist() == [[3, 4]]
    assert dead_in(path, channel=0).tolist() == DeadTime.of(samples, RATE, 0).spans.tolist() == [[0, 4]]


def test_a_window_is_judged_by_the_time_it_is_yielded(record):
    samples = (noise(40) * 2**15).astype(np.int16)
    samples[16 * RATE :] = np.arange(24 * RATE) % 2  # from just before the first block's end
    settings = FeatureSettings(sample_rate=RATE, segment_seconds=0.3)
    for start, _ in stream_windows(Clip(record("a.wav", samples, RATE, "PCM_16")), settings, 1, dead := DeadTime()):
        if start > 16:
            assert dead.spans[0, 0] == 16
            assert dead.spans[0, 1] >= start + 0.3


@pytest.mark.parametrize("frames", [1, 800])
def test_a_stub_of_zeros_is_dead_but_what_fills_a_stub_is_not(record, frames):
    assert dead_in(record("zeros.wav", np.zeros(frames), RATE)).tolist() == [[0, frames / RATE]]
    assert not len(dead_in(record("noise.wav", 0.1, RATE)))
