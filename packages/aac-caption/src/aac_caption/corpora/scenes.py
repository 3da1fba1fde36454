"""Synthetic sound scenes with template captions: two sounds in a row, of animals or of vehicles."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from audiofeat import write_wav
from petl_methods.experiment.files import write_table

RATE = 16000
_TIME = np.arange(RATE) / RATE
_TEMPLATES = ("{} and then {}", "{} before {}", "first {} and later {}")
_SPLITS = ("train",) * 6 + ("validation", "test")
# One scene in three is of animals, so that a generic model has something left to learn about them.
_DOMAINS = ("animals", "vehicles", "vehicles")


def _tone(hertz: np.ndarray | float, harmonics: int = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz * np.ones(RATE)) / RATE
    return np.sum([np.sin(order * phase) / order for order in range(1, harmonics + 1)], axis=0)


def _pulses(per_second: float, duty: float) -> np.ndarray:
    return np.sin(np.pi * np.minimum(_TIME * per_second % 1 / duty, 1))


# What is said of each, and one second of it at a given pitch and pace (both about 1), from white noise.
_Sound = Callable[[float, float, np.ndarray], np.ndarray]
SOUNDS: dict[str, dict[str, _Sound]] = {
    "animals": {
        "a bird chirps": lambda pitch, pace, _: (
            _tone(pitch * (2500 + 3000 * (_TIME * 5 * pace % 1))) * _pulses(5 * pace, 0.6)
        ),
        "a dog barks": lambda pitch, pace, noise: (_tone(420 * pitch, 8) + 0.4 * noise) * _pulses(2.5 * pace, 0.35),
        "a frog croaks": lambda pitch, pace, _: _tone(900 * pitch, 2) * _pulses(30, 0.5) * _pulses(2 * pace, 0.7),
        "a cat meows": lambda pitch, pace, _: (
            _tone(pitch * (550 + 300 * np.sin(np.pi * pace * _TIME)), 6) * _pulses(1, 1)
        ),
    },
    "vehicles": {
        "an engine idles": lambda pitch, pace, noise: (
            (_tone(55 * pitch, 14) + 0.1 * noise) * (1 + _pulses(12 * pace, 1))
        ),
        "a horn honks": lambda pitch, pace, _: (_tone(350 * pitch, 12) + _tone(440 * pitch, 12)) * (_TIME * pace < 0.8),
        "a siren wails": lambda pitch, pace, _: _tone(pitch * (1300 + 500 * np.sin(6 * np.pi * pace * _TIME))),
        "a train rattles": lambda pitch, pace, noise: noise * (0.2 * pitch + _pulses(6 * pace, 0.4)),
    },
}


def make_scenes(folder: Path, count: int) -> Path:
    """Writes the audio and returns its CSV, whose keywords name each scene's domain. A finished set is used again."""
    table = folder / f"synthetic-scenes-{count}.csv"
    if table.exists():
        return table
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    rows = []
    for index in range(count):
        random, domain = np.random.default_rng(index), _DOMAINS[index % len(_DOMAINS)]
        phrases = random.choice(list(SOUNDS[domain]), 2, replace=False)
        vary = partial(random.uniform, 0.8, 1.25)
        sounds = [SOUNDS[domain][said](vary(), vary(), random.normal(size=RATE)) for said in phrases]
        samples = np.concatenate([random.uniform(0.2, 0.7) * sound / np.abs(sound).max() for sound in sounds])
        samples += random.normal(0, random.uniform(0.002, 0.03), len(samples))
        name = f"synthetic-{index:04}.wav"
        write_wav(folder / "audio" / name, samples, RATE)
        rows.append([name, _SPLITS[index % len(_SPLITS)], domain, *(text.format(*phrases) for text in _TEMPLATES)])
    write_table(table, ["file_name", "split", "keywords", "caption_1", "caption_2", "caption_3"], rows)
    return table
