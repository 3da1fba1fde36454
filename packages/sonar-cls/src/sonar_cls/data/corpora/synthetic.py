"""Simulated passing vessels, for trying the tools without data. The physics is a sketch; the audio is no benchmark."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from audiofeat import write_wav
from numpy.typing import NDArray
from petl_methods import InputError

from sonar_cls.data.corpora.simulated import FORMAT_VERSION, MARKER, seed_of

SAMPLE_RATE = 16000
SECONDS = 10
VESSELS_PER_CLASS = 8
PASSES = 2


@dataclass(frozen=True)
class _Machinery:
    """Rates and frequencies in Hz."""

    blade_rate: float
    firing_rate: float
    cavitation_peak: float
    gear_whine: float


_CLASSES = {
    "cargo": _Machinery(blade_rate=4.0, firing_rate=75, cavitation_peak=650, gear_whine=1500),
    "ferry": _Machinery(blade_rate=11.0, firing_rate=210, cavitation_peak=3200, gear_whine=2400),
    "tanker": _Machinery(blade_rate=2.2, firing_rate=45, cavitation_peak=300, gear_whine=900),
    "tug": _Machinery(blade_rate=7.0, firing_rate=125, cavitation_peak=1450, gear_whine=3800),
}
# Of the logarithm of each rate within a class. Neighbouring classes are two to three of these apart, so they overlap.
_SPREAD = 0.27


def simulate_vessels(folder: str | Path, *, seed: int = 0) -> Path:
    """Write four classes of eight vessels, each passing twice for 10 s, unless `folder` already holds them.

    Returns:
        The folder, for `read_corpus`. It appears whole or not at all.
    """
    folder = Path(folder)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        target = folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".simulating-") as scratch:
            _write_corpus(draft := Path(scratch) / "corpus", seed)
            try:
                if target.is_dir():
                    target.rmdir()  # Windows does not rename over an empty folder.
                draft.rename(target)
            except OSError:
                if not (target / MARKER).is_file():  # Otherwise another process finished first.
                    raise
    if not (folder / MARKER).is_file() or seed_of(folder) != seed:
        raise InputError(f"{folder} holds something other than the vessels of seed {seed}. Give a new folder.")
    return folder


def _write_corpus(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed % 2**64)
    for label, typical in _CLASSES.items():
        for number in range(1, VESSELS_PER_CLASS + 1):
            machinery = _Machinery(*(rate * random.lognormal(0, _SPREAD) for rate in vars(typical).values()))
            harmonics = random.lognormal(0, 0.6, 10) / np.arange(1, 11) ** 0.7
            (vessel := folder / label / f"{label}-{number}").mkdir(parents=True)
            for visit in range(1, PASSES + 1):
                write_wav(vessel / f"pass-{visit}.wav", _pass_by(machinery, harmonics, random), SAMPLE_RATE)
    (folder / MARKER).write_text(json.dumps({"format_version": FORMAT_VERSION, "seed": seed}) + "\n")


def _pass_by(machinery: _Machinery, harmonics: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float64]:
    """One pass, of shape (samples,), given the strengths of the engine's harmonics."""
    time = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    frequencies = np.fft.rfftfreq(len(time), 1 / SAMPLE_RATE).clip(min=1)
    throttle = random.uniform(0.94, 1.06)
    along_track = (time - random.uniform(2, 8)) / random.uniform(5, 12)  # in units of the closest distance
    distance = np.hypot(1, along_track)
    # Time at the source runs fast on the approach and slow after it, which is the Doppler shift.
    engine_time = throttle * np.cumsum(1 - 0.005 * along_track / distance) / SAMPLE_RATE

    def tone(rate: float) -> NDArray[np.float32]:
        cycles = rate * engine_time + random.uniform()
        # Without the whole cycles float32 is exact enough, and its sine is many times faster.
        return np.sin(2 * np.pi * (cycles - np.floor(cycles)).astype(np.float32))

    def noise(spectrum: NDArray[np.float64]) -> NDArray[np.float64]:
        samples = np.fft.irfft(np.fft.rfft(random.standard_normal(len(time))) * spectrum)
        return samples / samples.std()

    engine = np.sum([level * tone(order * machinery.firing_rate) for order, level in enumerate(harmonics, 1)], axis=0)
    whine = tone(min(machinery.gear_whine, 0.45 * SAMPLE_RATE))
    relative = frequencies / (machinery.cavitation_peak * throttle)
    cavitation = noise(relative**2 / (1 + relative**4)) * (1 + random.uniform(0.5, 0.85) * tone(machinery.blade_rate))
    vessel = (
        random.uniform(0.4, 0.9) * engine / engine.std() + random.uniform(0.1, 0.3) * whine + cavitation
    ) / distance
    swell = 1 + 0.2 * tone(random.uniform(0.08, 0.2))
    sea = noise((frequencies + 100) ** -random.uniform(0.6, 0.9)) * swell * 10 ** (-random.uniform(4, 14) / 20)
    mixture = vessel + sea
    return mixture * random.uniform(0.3, 0.6) / np.abs(mixture).max()
