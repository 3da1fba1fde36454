import numpy as np
import pytest
import soundfile
from audiofeat import FeatureSettings
from PIL import Image
from sonar_cls import Timeline
from sonar_cls.data.corpora.event import Event
from sonar_cls.pages.spectrogram import spectral_density, write_spectrogram


def noise(seconds, rate):
    return np.random.default_rng(0).normal(0, 0.01, round(seconds * rate))


def timeline_of(path, probabilities):
    starts = np.arange(len(probabilities), dtype=float)
    return Timeline(path, ("a", "b"), starts, starts + 1, np.array(probabilities), starts / 3, 0 * starts)


@pytest.mark.parametrize(("rate", "top"), [(2000, 8000), (16000, 8000), (44100, 2000)])
def test_white_noise_has_its_own_density_at_every_frequency(tmp_path, rate, top):
    soundfile.write(tmp_path / "a.wav", 0.1 + noise(200 * 2000 / min(2 * top, rate), rate), rate)
    decibels, hertz, _ = spectral_density(tmp_path / "a.wav", top, None)
    by_row = 10 * np.log10((10 ** (decibels / 10)).mean(axis=1))
    assert by_row == pytest.approx(10 * np.log10(0.01**2 / (rate / 2)), abs=1)
    assert hertz[-1] == pytest.approx(min(top, rate / 2), rel=0.01)


def test_a_tone_is_drawn_at_its_time_and_frequency_on_the_models_channel(tmp_path):
    time = np.arange(100 * 8000) / 8000
    tone = np.sin(2 * np.pi * 1234 * time) * (abs(time - 90) < 0.05) / 2
    soundfile.write(tmp_path / "a.wav", np.c_[-tone, tone + noise(100, 8000)], 8000)
    decibels, hertz, seconds = spectral_density(tmp_path / "a.wav", 4000, 1)
    row, column = np.unravel_index(decibels.argmax(), decibels.shape)
    assert (hertz[row], column * seconds / decibels.shape[1]) == (
        pytest.approx(1234, abs=8),
        pytest.approx(90, abs=0.15),
    )


@pytest.mark.parametrize("front_end", ["paper", "kaldi"])
def test_the_picture_of_white_noise_has_no_lines(tmp_path, front_end):
    soundfile.write(tmp_path / "a.wav", noise(30, 16000), 16000)
    write_spectrogram(
        tmp_path / "a.png", timeline_of(tmp_path / "a.wav", [[0.9, 0.1]] * 30), FeatureSettings(front_end)
    )
    rows = np.asarray(Image.open(tmp_path / "a.png").convert("L"))[45:310, 150:1100].mean(axis=1)
    assert np.ptp(rows) < 12  # Of 255.


@pytest.mark.parametrize(("label", "colour"), [("a", (31, 119, 180)), ("b", (255, 127, 14))])
def test_a_passage_is_a_bar_in_its_classs_colour_whichever_class_leads(tmp_path, label, colour):
    soundfile.write(tmp_path / "a.wav", noise(4, 16000), 16000)
    timeline = timeline_of(tmp_path / "a.wav", [[0.9, 0.1] if label == "a" else [0.1, 0.9]] * 4)
    write_spectrogram(tmp_path / "a.png", timeline, FeatureSettings(), [Event(2, 4, label)])
    picture = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    is_thick = (picture == colour).all(axis=2).sum(axis=0) > 12  # A line is a few pixels thick.
    assert not is_thick[:650].any()
    assert is_thick[750:1200].all()


@pytest.mark.parametrize("samples", [1, 100, 16000])
def test_a_file_with_no_signal_is_drawn(tmp_path, samples):
    soundfile.write(tmp_path / "a.wav", np.zeros(samples), 16000)
    write_spectrogram(tmp_path / "a.png", timeline_of(tmp_path / "a.wav", [[np.nan] * 2]), FeatureSettings())
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
