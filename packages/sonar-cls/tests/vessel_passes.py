"""Synthetic vessels whose every line is known, and seas with none: the oracle of `lines`, in tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

SOUND_SPEED = 1500
SEAS = ("white", "coloured", "swell", "gusts", "shrimp")


@dataclass(frozen=True)
class Vessel:
    """It passes at `speed` m/s, and is nearest, at `metres`, at the time `closest`."""

    shaft: float
    blades: int
    firing: float
    pumps: tuple[float, ...]
    speed: float = 6.0
    metres: float = 300.0
    closest: float = 10.0

    @classmethod
    def drawn(cls, random):
        while True:
            vessel = cls(
                *(random.uniform(1.2, 8), int(random.integers(3, 8)), random.uniform(12, 110)),
                tuple(random.uniform(100, 950, 2)),
                *(random.uniform(3, 10), random.uniform(150, 1000), random.uniform(-40, 60)),
            )
            if np.diff(np.sort(vessel.tonals)).min() > 4:
                return vessel

    @property
    def tonals(self):
        return np.r_[self.firing * np.arange(1, 7), self.pumps]

    def distance(self, time):
        return np.hypot(self.metres, self.speed * (time - self.closest))

    def doppler(self, start, end):
        """The mean ratio of heard to true frequencies."""
        return 1 - (self.distance(end) - self.distance(start)) / SOUND_SPEED / (end - start)


def shaped(random, count, rate, shape):
    """Noise whose power in 1 Hz is the square of `shape(hz)`."""
    hz = np.maximum(fft.rfftfreq(count, 1 / rate), 1e-3)
    white = fft.rfft(random.standard_normal(count, np.float32))
    return fft.irfft(white * (shape(hz) * np.sqrt(rate / 2)).astype(np.float32), count)


def ambient(hz):
    """Falls by 5 dB an octave above 100 Hz, as the open sea does, and is cut below 10 Hz, as by a recorder."""
    return 3e-4 * (1 + hz / 100) ** -0.85 * hz**2 / (100 + hz**2)


def sea(kind, random, seconds, rate):
    count = round(seconds * rate)
    if kind == "white":
        return 0.05 * random.standard_normal(count, np.float32)
    if kind == "coloured":  # Flow noise, a resonance, and the edge of a filter.
        return shaped(
            *(random, count, rate),
            lambda hz: ambient(hz) * (1 + 300 / hz + 5 / (1 + ((hz - 300) / 15) ** 2)) * np.where(hz > 700, 0.1, 1),
        )
    noise, time = shaped(random, count, rate, ambient), np.arange(count, dtype=np.float32) / rate
    if kind == "swell":  # 12 dB from trough to crest
        return noise * 2 ** np.sin(2 * np.pi * (random.uniform(0.05, 0.25) * time + random.uniform()))
    if kind == "gusts":  # A level that wanders at random, by about 3 dB.
        wander = shaped(random, round(50 * seconds), 50, lambda hz: 1 / np.hypot(0.1, hz))
        return noise * np.interp(time, np.arange(len(wander)) / 50, np.exp(0.35 * wander / wander.std()))
    snaps = random.integers(count, size=round(30 * seconds))
    noise[snaps] += 30 * noise.std() * random.lognormal(0, 1, len(snaps)) * random.choice([-1, 1], len(snaps))
    return noise


def passing(vessel, random, seconds, rate, tonal_db=20.0, cavitation_db=0.0, fades=False):
    """A vessel in the `ambient` sea. With `fades`, its levels are those at its closest.

    Each tonal is `tonal_db` over the noise in 1 Hz. Cavitation is `cavitation_db` over the sea from 1 kHz up, and
    its amplitude swings by 30% with each blade, and by 15% with each turn of the shaft.
    """
    count = round(seconds * rate)
    time = np.arange(count) / rate
    distance = vessel.distance(time)
    source_time = time - distance / SOUND_SPEED

    def tone(hz):
        cycles = hz * source_time + random.uniform()
        return np.sin(2 * np.pi * (cycles - np.floor(cycles)).astype(np.float32))

    def cavitation(hz):
        return 10 ** (cavitation_db / 20) * ambient(hz) * hz**2 / (500**2 + hz**2)

    blade = vessel.shaft * vessel.blades
    beat = 1 + 0.3 * tone(blade) + 0.1 * tone(2 * blade) + 0.15 * tone(vessel.shaft) + 0.07 * tone(2 * vessel.shaft)
    sound = shaped(random, count, rate, cavitation) * beat
    for hz in vessel.tonals:
        sound += np.float32(np.sqrt(2) * 10 ** (tonal_db / 20) * np.hypot(ambient(hz), cavitation(hz))) * tone(hz)
    return (sound * (vessel.metres / distance if fades else 1) + shaped(random, count, rate, ambient)).astype(
        np.float32
    )
