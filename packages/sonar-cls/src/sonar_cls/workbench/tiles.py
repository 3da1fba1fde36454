"""Pictures of sound, a tile at a time. Tiles lie on a fixed grid, and levels are against the whole recording's noise,
so a call looks the same wherever the view is scrolled to.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import audiofeat
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from sonar_cls.workbench.catalogue import Recording

COLUMNS, ROWS = 256, 400
# A byte of 0 is no signal, and one of `NOISE` is the noise.
NOISE, STEPS_PER_DB = 24, 3
# A tile with more of a file's samples than this is drawn from some spots of it: at first, and then in the end.
_WHOLE_SAMPLES = {True: 1_000_000, False: 20_000_000}
_SPOTS = {"spectrogram": {True: 16, False: 256}, "lofar": {True: 16, False: 128}, "demon": {True: 2, False: 32}}
_SAMPLES_PER_SPOT = 20_000
_NOISE_SPOTS, _FRAMES_PER_SPOT, _NOISE_BINS = 16, 8, 11
_SHORTEST, _LONGEST, _LOWEST_RATE = 16, 2**14, 250
_VALUES_AT_ONCE = 2**21
_measuring = threading.Lock()


@dataclass(frozen=True)
class Tile:
    """The `index`th run of `COLUMNS` columns, each of 2 ** `level` seconds, from `low` to `high` Hz.

    Attributes:
        sharpness: Each step doubles the window, which sharpens frequency and blurs time.
        is_even: Whether each frequency is set against its own noise, and not against that of all.
        is_quick: Whether speed matters more than detail.
    """

    level: int
    index: int
    low: float
    high: float
    kind: Literal["spectrogram", "lofar", "demon"] = "spectrogram"
    sharpness: int = 0
    is_even: bool = True
    is_quick: bool = False

    def middles(self, seconds: float) -> np.ndarray:
        """Of its columns that lie in a recording of that length."""
        starts = (self.index * COLUMNS + np.arange(COLUMNS)) * 2.0**self.level
        return starts[starts < seconds] + 2.0**self.level / 2


def drawn(recording: Recording, channel: int | None, tile: Tile) -> tuple[bytes, bool]:
    """(ROWS, COLUMNS) bytes, the highest frequency first; and whether only some spots of its time were looked at."""
    picture, middles, step = np.zeros((COLUMNS, ROWS), np.uint8), tile.middles(recording.seconds), 2.0**tile.level
    most = _WHOLE_SAMPLES[tile.is_quick] / (4 if tile.kind == "demon" else 1)
    is_sampled = len(middles) * step * recording.sample_rate > most
    if len(middles):
        columns_of = (_spectra if tile.kind == "spectrogram" else _lines)(recording, channel, tile)
        if is_sampled:
            width = COLUMNS // _SPOTS[tile.kind][tile.is_quick]
            spots = [
                columns_of(middles[first : first + width].mean()[None], 0) for first in range(0, len(middles), width)
            ]
            decibels = np.concatenate(spots).repeat(width, axis=0)[: len(middles)]
        else:
            decibels = columns_of(middles, step)
        picture[: len(middles)] = np.nan_to_num((NOISE + STEPS_PER_DB * decibels).clip(1, 255))
    return picture.T[::-1].tobytes(), is_sampled


def measured(
    recording: Recording, channel: int | None, start: float, end: float, low: float, high: float
) -> list[float]:
    """The frequency of a box's loudest point, and how many dB above the noise at that frequency it is."""
    step = min(end - start, _WHOLE_SAMPLES[False] / recording.sample_rate) / 16
    tile = Tile(math.floor(math.log2(step)) - 4, 0, low, high)
    middles = start + (np.arange(16) + 0.5) * step
    plain, even = (_spectra(recording, channel, tile, is_even)(middles, step) for is_even in (False, True))
    loudest = np.unravel_index(np.nan_to_num(plain, nan=-np.inf).argmax(), plain.shape)
    return [low + (int(loudest[1]) + 0.5) / ROWS * (high - low), float(np.nan_to_num(even[loudest]))]


# From columns' middles and their width, in seconds, to (columns, ROWS) decibels over the noise. With no signal, NaN.
_Columns = Callable[[np.ndarray, float], np.ndarray]


def _spectra(recording: Recording, channel: int | None, tile: Tile, is_even: bool | None = None) -> _Columns:
    rate, row_hertz = recording.sample_rate, (tile.high - tile.low) / ROWS
    rate = round(rate / 2 ** max(0, math.floor(math.log2(rate / max(2.5 * tile.high, _LOWEST_RATE)))))
    # The window that blurs about as many columns as rows.
    seconds = min(math.sqrt(5 * 2.0**tile.level / row_hertz), 1 / row_hertz) * 2**tile.sharpness
    most = min(_LONGEST, max(_SHORTEST, recording.seconds * rate / 2))
    window = 2 ** round(math.log2(np.clip(seconds * rate, _SHORTEST, most)))
    with _measuring:  # A view's tiles are asked for together, and each would measure it.
        noise = _noise(recording.path, recording.seconds, channel, rate, window)
    edges = np.linspace(tile.low, tile.high, ROWS + 1) * 2 * window / rate
    if not (tile.is_even if is_even is None else is_even):
        noise = np.full_like(noise, np.median(noise[int(edges[0]) : int(edges[-1]) + 1]))

    per_spot = int(np.clip(_SAMPLES_PER_SPOT / window * rate / recording.sample_rate, 1, _FRAMES_PER_SPOT))
    bins = slice(int(edges[0]), int(edges[-1]) + 2)

    def columns_of(middles: np.ndarray, step: float) -> np.ndarray:
        frames = max(1, math.ceil(2 * step * rate / window)) if step else per_spot
        offsets = ((np.arange(frames) + 0.5) / frames - 0.5) * (step or frames * window / 2 / rate)
        powers = _powers(recording.path, recording.seconds, channel, rate, window, middles[:, None] + offsets)[:, bins]
        # The loudest of what a cell covers, so that no brief call is lost; less what noise alone gains by that.
        cells = frames * max(1.0, (edges[1] - edges[0]) / 3)
        gain = math.log(1 - 0.5 ** (1 / cells)) / math.log(0.5)
        return _in_rows(10 * np.log10(np.where(powers > 0, powers, np.nan) / (noise[bins] * gain)), edges - bins.start)

    return columns_of


def _powers(path: Path, seconds: float, channel: int | None, rate: int, window: int, times: np.ndarray) -> np.ndarray:
    """(columns, window + 1): for each row of `times`, the most of the power spectra that are centred on them."""
    reach = 0.6 * window / rate
    start = max(0.0, min(math.floor((times.min() - reach) * rate) / rate, seconds - 2 * reach))
    samples = audiofeat.read_audio(
        path, rate, channel=channel, start=start, end=max(times.max(), start + reach) + reach
    )
    frames = sliding_window_view(np.pad(samples, (0, max(0, window - len(samples)))), window)
    # No window hangs over an end, where the cut would be drawn as a click.
    firsts = ((times - start) * rate - window / 2).round().astype(int).clip(0, len(frames) - 1)
    taper, columns = np.hanning(window).astype(np.float32), []
    for some in np.array_split(firsts, min(len(firsts), 1 + firsts.size * window // _VALUES_AT_ONCE)):
        own = frames[some]
        own -= own[..., :1]  # A constant stretch then gives exact zeros.
        own -= own.mean(axis=2, keepdims=True)
        columns.append(np.abs(fft.rfft(own * taper, 2 * window)).max(axis=1))
    return np.square(np.concatenate(columns), dtype=float)


@lru_cache(64)
def _noise(path: Path, seconds: float, channel: int | None, rate: int, window: int) -> np.ndarray:
    """The usual power at each frequency, from all over the file. It is smooth, so that steady tones still show."""
    spots, offsets = [], np.arange(_FRAMES_PER_SPOT)[:, None] * window / rate / 2
    for start in (np.arange(_NOISE_SPOTS) + 0.5) / _NOISE_SPOTS * max(0, seconds - offsets.max()):
        try:
            spots.append(_powers(path, seconds, channel, rate, window, start + offsets))
        except audiofeat.AudioError:  # Damage in one place is said of the tiles there, and leaves the rest to be seen.
            if not spots:
                raise
    powers = np.concatenate(spots)
    if not powers.any():
        return np.ones(window + 1)
    usual = np.median(powers[powers.any(axis=1)], axis=0)
    reach = min(_NOISE_BINS, window // 16)
    smooth = np.median(sliding_window_view(np.pad(usual, reach, "edge"), 2 * reach + 1), axis=1)
    return np.asarray(np.maximum(smooth, 1e-9 * smooth.max()))


def _lines(recording: Recording, channel: int | None, tile: Tile) -> _Columns:
    from sonar_cls.acoustics.demon import demongram
    from sonar_cls.acoustics.lofar import lofargram

    gram_of, reach = (lofargram, 1.0) if tile.kind == "lofar" else (demongram, 5.0)

    def columns_of(middles: np.ndarray, step: float) -> np.ndarray:
        margin = reach + step / 2
        # On one grid for all tiles, so that their rows agree where they meet.
        first = math.floor((middles[0] - margin) / reach) * reach
        start = max(0.0, min(first, recording.seconds - 2 * reach))
        end = max(middles[-1] + margin + reach if step else 0, start + 2 * reach + 0.01)
        samples = audiofeat.read_audio(recording.path, channel=channel, start=start, end=end)
        gram = gram_of(samples, recording.sample_rate, tile.high)
        # Each column is the mean of the rows in it, or else the nearest row.
        borders = start + gram.seconds[:-1] + np.diff(gram.seconds) / 2
        firsts, lasts = (np.searchsorted(borders, middles + side * step / 2) for side in (-1, 1))
        decibels = np.stack([gram.db[a : max(b, a + 1)].mean(axis=0) for a, b in zip(firsts, lasts, strict=True)])
        edges = np.linspace(tile.low, tile.high, ROWS + 1)
        return np.where(edges[:-1] < gram.hz[-1], _in_rows(decibels, edges / gram.hz[1]), np.nan)

    return columns_of


def _in_rows(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(columns, bins) -> (columns, ROWS), whose `edges` are counted in bins."""
    last = values.shape[1] - 1
    if edges[1] - edges[0] > 1:
        firsts = np.ceil(edges).astype(int).clip(0, last)
        return np.maximum.reduceat(values[:, : firsts[-1] + 1], firsts[:-1], axis=1)
    middles = ((edges[:-1] + edges[1:]) / 2).clip(0, last - 1e-6)
    below = middles.astype(int)
    return np.asarray(values[:, below] + (values[:, below + 1] - values[:, below]) * (middles - below))
