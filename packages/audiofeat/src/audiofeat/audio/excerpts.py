"""A stretch of a recording to look at and to listen to, small enough to put hundreds in one page."""

import io
import math
from dataclasses import dataclass, field

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from audiofeat.audio.arrays import Samples
from audiofeat.audio.files import StrPath
from audiofeat.audio.reading import probe, read_audio
from audiofeat.errors import AudioError

MOST_PLAYED_SECONDS = 30
_COLUMNS, _ROWS = 400, 160
# What a laptop's speakers give well, and the top of hearing.
_LOWEST_HEARD, _HIGHEST_HEARD, _ULTRASOUND = 300, 12_000, 24_000
_MP3_RATES = (8_000, 16_000, 24_000, 32_000)
# Quiet to loud, rising evenly in lightness, so that it reads without colour vision too.
_COLOURS = [(6, 8, 24), (40, 22, 84), (112, 32, 118), (190, 58, 104), (244, 120, 78), (253, 196, 110), (253, 252, 210)]


@dataclass(frozen=True)
class Excerpt:
    """`picture` is a WebP spectrogram whose edges are exactly `start`, `end` (seconds in the recording), `low_hz` and
    `high_hz`, on linear axes. `audio` is an MP3 of the same, made loud, that runs `speed` times as fast as life.

    The picture is 400 by 160 pixels, with 24 to 70 dB of range. The speed moves the band's middle to between 300 Hz and
    12 kHz. A band that runs from the audible to above 24 kHz is slowed only if its liveliest sound is above 12 kHz.
    """

    start: float
    end: float
    low_hz: float
    high_hz: float
    speed: float
    picture: bytes = field(repr=False)
    audio: bytes = field(repr=False)


def read_excerpt(
    path: StrPath,
    start: float = 0.0,
    end: float | None = None,
    *,
    band: tuple[float, float] | None = None,
    channel: int | None = None,
) -> Excerpt:
    """The stretch from `start` to `end`, in `band` (Hz) or else in all that the file holds.

    Both are cut to what the file has, and the stretch to 30 s of playing: the result says what is left.
    A band too low or too high to hear is sped up or slowed by a power of two.
    """
    info = probe(path)
    nyquist = info.sample_rate / 2
    low, high = band or (0.0, nyquist)
    if not 0 <= low < min(high, nyquist):
        raise AudioError(f"{path}: nothing from {low:g} to {high:g} Hz, as the file holds 0 to {nyquist:g} Hz")
    high, start = min(high, nyquist), max(start, 0.0)
    end = info.seconds if end is None else min(end, info.seconds)
    if not start < end:
        raise AudioError(f"{path}: nothing from {start:g} s to {end:g} s (the file lasts {info.seconds:g} s)")
    speed = _speed_for(math.sqrt(max(low, high / 16) * high))
    # A wide band may be ultrasound or a ship on a fast recorder, and only the sound itself can tell.
    undecided = high > _ULTRASOUND and low < _HIGHEST_HEARD
    end = min(end, start + MOST_PLAYED_SECONDS * (1 if undecided else speed))
    samples, rate = read_audio(path, channel=channel, start=start, end=end), float(info.sample_rate)
    end = start + len(samples) / rate
    # With room above the band for the resampler's slope.
    if 2.5 * high < rate and len(samples) * high > _COLUMNS * rate / 10:
        samples, rate = soxr.resample(samples, rate, 2.5 * high), 2.5 * high
    power = _power(samples, rate, low, high)
    if undecided:
        speed = min(1.0, _speed_for(_liveliest_frequency(power, low, high)))
        if end - start > MOST_PLAYED_SECONDS * speed:
            end = start + MOST_PLAYED_SECONDS * speed
            samples = samples[: round((end - start) * rate)]
            power = _power(samples, rate, low, high)
    return Excerpt(start, end, low, high, speed, _picture(power), _audio(samples, rate, low, high, speed))


def _speed_for(hertz: float) -> float:
    if hertz < _LOWEST_HEARD:
        return 2.0 ** math.ceil(math.log2(_LOWEST_HEARD / hertz))
    if hertz > _HIGHEST_HEARD:
        return 2.0 ** math.floor(math.log2(_HIGHEST_HEARD / 2 / hertz))
    return 1.0


def _liveliest_frequency(power: NDArray[np.float32], low: float, high: float) -> float:
    """Where the loudest moment stands furthest above the usual level; in steady noise, the loudest frequency."""
    usual = np.median(power, axis=1) + power.max() * 1e-7 + 1e-30
    rise = power.max(axis=1) / usual
    row = np.argmax(power.max(axis=1) * (rise > 30)) if rise.max() > 30 else np.argmax(usual)
    return low + (float(row) + 0.5) / len(power) * (high - low)


def _power(samples: Samples, rate: float, low: float, high: float) -> NDArray[np.float32]:
    """(rows, columns), low frequencies first. Each cell is the most of what it covers, so no click is lost."""
    # The window that blurs about as many pixels in time as in frequency.
    seconds = math.sqrt(8 * len(samples) / rate * _ROWS / ((high - low) * _COLUMNS))
    window = max(8, min(round(seconds * rate), len(samples), 2**13))
    size = 2 ** math.ceil(math.log2(max(window, min(_ROWS * rate / (high - low), 2**14))))
    per_column = math.ceil(2 * len(samples) / _COLUMNS / window)
    middles = (np.arange(_COLUMNS * per_column) + 0.5) * len(samples) / (_COLUMNS * per_column)
    frames = sliding_window_view(np.pad(samples, (0, max(0, window - len(samples)))), window)
    # No window hangs over an end, where the cut would be drawn as a click.
    firsts = (middles - window / 2).round().astype(int).clip(0, len(frames) - 1)
    edges = np.round(np.linspace(low, high, _ROWS + 1) * size / rate + 0.5).astype(int).clip(0, size // 2)
    taper, columns = np.hanning(window).astype(np.float32) / window, []
    for block in np.array_split(firsts.reshape(_COLUMNS, per_column), min(per_column, _COLUMNS)):
        spectra = np.abs(np.fft.rfft(frames[block] * taper, size)[..., : edges[-1] + 1]).max(axis=1)
        columns.append(np.maximum.reduceat(spectra, edges[:-1], axis=1))
    return np.concatenate(columns).T ** 2


def _picture(power: NDArray[np.float32]) -> bytes:
    decibels = 10 * np.log10(power[::-1] + 1e-30)
    usual, loudest = np.percentile(decibels, [35, 99.95])
    floor = max(usual, loudest - 70)
    # At least 24 dB of range, so that noise alone does not look like a call.
    levels = ((decibels - floor) / max(loudest - floor, 24) * 255).clip(0, 255).astype(np.uint8)
    stops = np.linspace(0, 255, len(_COLOURS))
    palette = np.stack([np.interp(np.arange(256), stops, part) for part in zip(*_COLOURS, strict=True)], axis=1)
    Image.fromarray(palette.astype(np.uint8)[levels]).save(content := io.BytesIO(), "WEBP", quality=60, method=1)
    return content.getvalue()


def _audio(samples: Samples, rate: float, low: float, high: float, speed: float) -> bytes:
    played_rate = next((option for option in _MP3_RATES if option >= 2 * high * speed), _MP3_RATES[-1])
    played = soxr.resample(np.pad(samples, (0, 1)), rate * speed, played_rate, "MQ")
    played = np.pad(played, (0, max(0, 256 - len(played))))
    # What lies outside the band, or below hearing, would otherwise set the loudness.
    size = 2 ** math.ceil(math.log2(len(played)))
    spectrum, hertz = np.fft.rfft(played, size), np.fft.rfftfreq(size, 1 / played_rate)
    spectrum[(hertz < max(low * speed, 30)) | (hertz > high * speed)] = 0
    played = np.fft.irfft(spectrum, size)[: len(played)]
    played *= np.minimum(1, np.minimum(ramp := np.arange(len(played)), ramp[::-1]) / (0.003 * played_rate))
    if peak := np.abs(played).max():
        played *= 0.7 / peak
    soundfile.write(
        content := io.BytesIO(), played, played_rate, format="MP3", bitrate_mode="VARIABLE", compression_level=0.7
    )
    return content.getvalue()
