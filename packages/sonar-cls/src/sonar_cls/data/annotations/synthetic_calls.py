"""A simulated survey with Raven tables, for trying detection without data. The audio is no benchmark."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from audiofeat import write_wav
from petl_methods.experiment.files import write_json, write_text

from sonar_cls.data.corpora.manifest import Manifest

MARKER = "simulated-calls.json"
FORMAT_VERSION = 1
SAMPLE_RATE = 2000
# Each call's band in Hz, and its usual seconds.
CALLS = {"upsweep": (90.0, 220.0, 1.0), "warble": (450.0, 650.0, 0.8)}
_CALLS_PER_MINUTE, _KNOCKS_PER_MINUTE = 3, 6
_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\n"


def simulate_calls(
    folder: str | Path,
    *,
    days: int = 6,
    seconds: float = 120.0,
    loudness: float = 1.0,
    seed: int = 0,
    has_tables: bool = True,
) -> Path:
    """Write a recording and its table for each day, unless `folder` already holds them.

    Two kinds of call, which may overlap, lie in sea noise with a passing ship's tones and unmarked knocks.
    """
    folder = Path(folder)
    marker = {"format_version": FORMAT_VERSION, "days": days, "seconds": seconds, "loudness": loudness, "seed": seed}
    marker |= {} if has_tables else {"has_tables": False}
    if (folder / MARKER).is_file() and json.loads((folder / MARKER).read_bytes()) == marker:
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    for day in range(days):
        random = np.random.default_rng([seed, day])
        samples, rows = _background(seconds, random), []
        for label, (low, high, usual) in CALLS.items():
            slots = np.arange(2, seconds - 4, 5)
            for slot in random.choice(slots, min(len(slots), round(_CALLS_PER_MINUTE * seconds / 60)), replace=False):
                start, length = slot + random.uniform(0, 1.5), usual * random.uniform(0.8, 1.25)
                sound = loudness * random.uniform(0.012, 0.05) * call(label, length, random.uniform(0.9, 1.1))
                samples[round(start * SAMPLE_RATE) :][: len(sound)] += sound
                rows.append(f"Spectrogram 1\t1\t{start:.3f}\t{start + length:.3f}\t{low}\t{high}\t{label}\n")
        stem = f"SIM_{np.datetime64('2024-05-01') + day:}".replace("-", "") + f"_{6 + day % 3:02}0000"
        write_wav(folder / f"{stem}.wav", samples, SAMPLE_RATE)
        numbered = "".join(f"{number}\t{row}" for number, row in enumerate(rows, 1))
        if has_tables:
            write_text(folder / f"{stem}.Table.1.selections.txt", _HEADER + numbered)
    write_json(folder / MARKER, marker)
    return folder


def call(label: str, seconds: float, pitch: float = 1.0) -> np.ndarray:
    low, high, _ = CALLS[label]
    phase = np.linspace(0, 1, round(seconds * SAMPLE_RATE))
    contour = phase**2 if label == "upsweep" else 0.5 + 0.35 * np.sin(2 * np.pi * 4 * phase)
    frequency = pitch * (low + (high - low) * contour)
    return np.sin(2 * np.pi * frequency.cumsum() / SAMPLE_RATE) * np.sin(np.pi * phase) ** 0.5


def _background(seconds: float, random: np.random.Generator) -> np.ndarray:
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    spectrum = np.fft.rfft(random.standard_normal(len(time)))
    slope = (1 + np.fft.rfftfreq(len(time), 1 / SAMPLE_RATE) / 100) ** -random.uniform(0.3, 0.7)
    samples = 0.06 * np.fft.irfft(spectrum * slope, len(time))
    nearness, firing = np.exp(-(((time / seconds - random.random()) * 4) ** 2)), random.uniform(40, 70)
    for harmonic in range(1, 8):
        samples += 0.03 / harmonic * nearness * np.sin(2 * np.pi * firing * harmonic * time)
    decay = np.exp(-np.arange(200) / 40)
    for start in random.integers(0, len(time) - len(decay), round(_KNOCKS_PER_MINUTE * seconds / 60)):
        samples[start : start + len(decay)] += random.uniform(0.05, 0.2) * decay * random.standard_normal(len(decay))
    return samples


def marked_if_synthetic(manifest: Manifest) -> Manifest:
    if not (Path(manifest.root) / MARKER).is_file():
        return manifest
    note = "The data is synthetic (simulated calls): scores say nothing of real ones."
    return replace(manifest, notes=(note, *manifest.notes), synthetic=True)
