import io

import numpy as np
import pytest
import soundfile
from audiofeat import AudioError, read_excerpt
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image


def write_pip(path, rate, hertz, seconds):
    """A tone in faint noise, three quarters of the way through."""
    time = np.arange(round(seconds * rate)) / rate
    pip = np.sin(2 * np.pi * hertz * time) * np.exp(-(((time / seconds - 0.75) * 30) ** 2))
    soundfile.write(path, 0.01 * pip + np.random.default_rng(0).normal(0, 1e-3, len(time)), rate)
    return path


@pytest.mark.parametrize(
    ("rate", "hertz", "seconds", "band", "speed"),
    [
        (44_100, 3000, 2, None, 1),
        (250, 20, 60, (0, 50), 32),
        (48_000, 150, 4, (0, 400), 4),
        (384_000, 45_000, 0.4, (20_000, 80_000), 1 / 8),
        (384_000, 42_000, 0.4, None, 1 / 8),
        (96_000, 3000, 1, None, 1),
    ],
)
def test_a_tone_is_drawn_at_its_own_time_and_pitch_and_played_where_it_can_be_heard(
    tmp_path, rate, hertz, seconds, band, speed
):
    excerpt = read_excerpt(write_pip(tmp_path / "a.wav", rate, hertz, seconds), seconds / 4, band=band)
    light = np.asarray(Image.open(io.BytesIO(excerpt.picture)).convert("L"))
    row, column = (np.argwhere(light > 0.85 * light.max()).mean(axis=0) + 0.5) / light.shape
    assert excerpt.start + column * (excerpt.end - excerpt.start) == pytest.approx(0.75 * seconds, rel=0.01)
    span = excerpt.high_hz - excerpt.low_hz
    assert excerpt.high_hz - row * span == pytest.approx(hertz, abs=span / 100)

    played, played_rate = soundfile.read(io.BytesIO(excerpt.audio))
    assert excerpt.speed == speed
    assert len(played) / played_rate == pytest.approx(0.75 * seconds / speed, abs=0.01)
    assert np.abs(np.fft.rfft(played)).argmax() * played_rate / len(played) == pytest.approx(hertz * speed, rel=0.02)
    assert 0.5 < np.abs(played).max() < 1


def test_a_long_stretch_is_cut_to_half_a_minute_of_playing(tmp_path):
    excerpt = read_excerpt(write_pip(tmp_path / "a.wav", 8000, 1000, 40), -5, 100, band=(0, 9000))
    assert (excerpt.start, excerpt.end, excerpt.high_hz) == (0, 30, 4000)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    rate=st.sampled_from([250, 8000, 192_000]),
    frames=st.integers(1, 3000),
    level=st.sampled_from([0, 1e-9, 1e9]),
    top=st.floats(0.001, 2),
    bottom=st.floats(0, 0.49),
)
def test_any_audio_and_band_give_a_picture_and_a_sound(tmp_path_factory, rate, frames, level, top, bottom):
    path = tmp_path_factory.mktemp("any") / "a.wav"
    soundfile.write(path, np.random.default_rng(0).normal(size=frames) * level, rate, "FLOAT")
    excerpt = read_excerpt(path, band=(bottom * top * rate / 2, top * rate / 2))
    assert Image.open(io.BytesIO(excerpt.picture)).size == (400, 160)
    assert np.isfinite(soundfile.read(io.BytesIO(excerpt.audio))[0]).all()


@pytest.mark.parametrize("asked", [{"start": 2}, {"band": (5000, 6000)}, {"band": (300, 100)}, {"start": np.nan}])
def test_what_the_file_does_not_hold_is_refused(tmp_path, asked):
    with pytest.raises(AudioError, match="nothing from"):
        read_excerpt(write_pip(tmp_path / "a.wav", 8000, 1000, 1), **asked)
