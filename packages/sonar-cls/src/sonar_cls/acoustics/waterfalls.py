"""Spectra of any length of time, gathered into the rows of a picture."""

import numpy as np

from sonar_cls.acoustics import lofar
from sonar_cls.acoustics.stretches import Stretch


class Waterfall:
    """The mean power in each of `rows` equal steps of time from `start` to `end`, for any bins."""

    def __init__(self, start: float, end: float, rows: int) -> None:
        self.start, self.end = start, end
        self._edges = np.linspace(start, end, rows + 1)
        self._sums, self._seconds = np.zeros((rows, 0), np.float32), np.zeros(rows)

    def add(self, power: np.ndarray, middles: np.ndarray, start: float, end: float) -> None:
        """Each row of `power` stands for the time from `start` to `end` that is nearest to its middle."""
        if not self._sums.size:
            self._sums = np.zeros((len(self._seconds), power.shape[1]), np.float32)
        bounds = np.r_[start, (middles[1:] + middles[:-1]) / 2, end]
        overlaps = np.diff(np.clip(self._edges[:, None], bounds[:-1], bounds[1:]), axis=0)
        touched = np.flatnonzero(overlaps.sum(axis=1) > 1e-6)
        self._sums[touched] += overlaps[touched].astype(np.float32) @ power
        self._seconds[touched] += overlaps[touched].sum(axis=1)

    @property
    def power(self) -> np.ndarray:
        """(rows, bins), with NaN in the rows that got nothing, and no bins if none did."""
        return self._sums / np.where(self._seconds > 0, self._seconds, np.nan)[:, None]


class Views:
    """From `start` to `end`: LOFAR and DEMON as ratios to the background, and each band's mean square."""

    def __init__(self, start: float, end: float, rows: int) -> None:
        self.lofar, self.demon, self.bands = (Waterfall(start, end, rows) for _ in range(3))

    def add(self, stretch: Stretch, span: tuple[float, float] | None = None) -> None:
        """With a `span`, the stretch is a sample of that longer time, and is drawn over all of it."""
        start, end = span or (stretch.start, stretch.end)
        scale = (end - start) / (stretch.end - stretch.start)
        middles = start + scale * stretch.spectra[1]
        # What lies lower is the drift of the recorder and the pressure of waves.
        is_sound = np.arange(len(stretch.usual)) * lofar.BIN_HZ >= lofar.LOWEST_HZ - 1
        self.lofar.add(stretch.ratios * is_sound, middles, start, end)
        self.bands.add(stretch.bands, middles, start, end)
        if stretch.modulation:
            gram = stretch.modulation.gram()
            self.demon.add(10 ** (gram.db / 10), start + scale * gram.seconds, start, end)
