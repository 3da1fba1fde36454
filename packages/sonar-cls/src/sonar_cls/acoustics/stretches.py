"""A recording as stretches of about 20 s with no dead time in them. Each is measured on its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import audiofeat
import numpy as np

from sonar_cls.acoustics import demon, lofar
from sonar_cls.acoustics.levels import band_powers

SECONDS, SHORTEST_SECONDS = 20, demon.SHORTEST_SECONDS
# The noise of a lossy codec swells once in each frame of so many samples, which would pass for a propeller.
_CODEC_FRAMES = {".mp3": 1152, ".opus": 960, ".webm": 960} | dict.fromkeys((".aac", ".m4a", ".mp4", ".ogg"), 1024)


@dataclass(frozen=True)
class Stretch:
    """`start` is in seconds in the recording, and `top` is the highest frequency of its LOFARgram.

    `codec_hz` is the frame rate of a lossy codec that it went through.
    """

    samples: np.ndarray
    rate: int
    start: float = 0.0
    top: float = lofar.TOP_HZ
    codec_hz: float | None = None

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate

    @cached_property
    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        return lofar.power_spectra(self.samples, self.rate)

    @cached_property
    def spectrum(self) -> np.ndarray:
        return lofar.steady_spectrum(self.spectra[0])

    @cached_property
    def usual(self) -> np.ndarray:
        return lofar.usual_power(self.spectra[0], self.top)

    @cached_property
    def ratios(self) -> np.ndarray:
        return lofar.over_background(self.spectra[0], self.usual)

    @cached_property
    def bands(self) -> np.ndarray:
        return band_powers(self.spectra[0], lofar.BIN_HZ)

    @cached_property
    def modulation(self) -> demon.Modulation | None:
        """None if it was sampled too slowly to hold cavitation noise."""
        if self.rate < demon.LOWEST_RATE:
            return None
        return demon.modulation(self.samples, self.rate, self.spectrum, codec_hz=self.codec_hz)


def stretches_of(
    clip: audiofeat.Clip, channel: int | None, dead: audiofeat.DeadTime, top: float = lofar.TOP_HZ
) -> Iterator[Stretch]:
    """In order, and in constant memory. Sound that lasts under 4 s between two gaps is left out. It fills `dead`."""
    rate = audiofeat.probe(clip.path, timed=True).sample_rate
    first, frame = round(clip.start * rate), _CODEC_FRAMES.get(Path(clip.path).suffix.lower())
    for samples in _pieces(audiofeat.stream_samples(clip, None, channel, dead=dead), SECONDS * rate):
        gaps = np.clip((dead.spans * rate).round().astype(int) - first, 0, len(samples))
        live = np.r_[0, gaps.ravel(), len(samples)].reshape(-1, 2)
        for low, high in live[live[:, 1] - live[:, 0] >= SHORTEST_SECONDS * rate].tolist():
            yield Stretch(samples[low:high], rate, (first + low) / rate, top, frame and rate / frame)
        first += len(samples)


def stretches_over(start: float, end: float, seconds: float) -> np.ndarray:
    """(n, 2) the stretches of a whole recording of `seconds` that this part covers half of, or half lies in."""
    edges = np.r_[0, SECONDS * np.arange(1, (seconds - SECONDS / 2) // SECONDS + 1), seconds]
    shared = np.minimum(edges[1:], end) - np.maximum(edges[:-1], start)
    return np.c_[edges[:-1], edges[1:]][shared >= np.minimum(np.diff(edges), end - start) / 2 - 1e-6]


def _pieces(blocks: Iterator[np.ndarray], length: int) -> Iterator[np.ndarray]:
    """Of that length. The last takes in a remainder of up to half as much again."""
    held: list[np.ndarray] = []
    for block in blocks:
        held.append(block)
        while sum(map(len, held)) >= 1.5 * length:
            joined = np.concatenate(held)
            yield joined[:length]
            held = [joined[length:]]
    yield np.concatenate(held)
