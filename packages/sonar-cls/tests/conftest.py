import os

import numpy as np
import pytest
import soundfile
from audiofeat.testing import write_tiny_backbone, write_tiny_whisper
from sonar_cls import Hardware, TrainSettings, train
from sonar_cls.data.annotations.synthetic_calls import simulate_calls

TONES = {"high": 3000, "low": 300, "middle": 1200}


def write_tone(path, frequency, seconds, seed=0, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).standard_normal(len(time))
    # Most of an octave wide, so that even a backbone of random weights cannot miss it.
    partials = sum(np.sin(2 * np.pi * frequency * ratio * time) for ratio in np.geomspace(1, 1.9, 16))
    soundfile.write(path, 0.05 * partials + 0.002 * noise, rate)
    return path


def write_tones(folder, tones=TONES):
    """Six 3 s recordings per class. Split by recording, that is 12 / 3 / 3 of them."""
    for label, frequency in tones.items():
        for take in range(6):
            write_tone(folder / label / f"{take}.wav", frequency * (1 + 0.01 * take), 3, seed=frequency + take)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["AUDIOFEAT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return str(write_tiny_backbone(tmp_path_factory.mktemp("backbone")))


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="session")
def quick(backbone):
    return TrainSettings(
        method="hpt-gated",
        backbone=backbone,
        front_end="paper",
        segment_seconds=1,
        bands=64,
        epochs=5,
        learning_rate=0.01,
        hardware=Hardware(accelerator="cpu"),
    )


@pytest.fixture(scope="session")
def run(tones, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(tones, folder, quick)
    return folder


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    return str(write_tiny_whisper(tmp_path_factory.mktemp("whisper")))


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    """Six days' recordings of a minute, each with three loud calls of each of two kinds, and Raven tables."""
    return simulate_calls(tmp_path_factory.mktemp("calls"), seconds=60, loudness=8)


@pytest.fixture(scope="session")
def detecting(whisper):
    """Ranks are left out, since a narrow backbone of random weights hears little in them."""
    hardware = Hardware(accelerator="cpu")
    return TrainSettings(task="detect", method="linear", backbone=whisper, level="ignore", hardware=hardware)


@pytest.fixture(scope="session")
def detector_run(calls, detecting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    train(calls, folder, detecting)
    return folder
