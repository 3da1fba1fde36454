"""Levels in the decidecade bands of ISO 18405, from 10 Hz up. Full scale is a mean square of 1."""

import math

import numpy as np

# Band n is centred on 10 ** (n / 10) Hz.
_FIRST_BAND = 10
_NOMINAL = (1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)


def nominal_hz(bands: int) -> list[float]:
    """The round centre frequencies that name the first bands: 10, 12.5, 16 and so on."""
    return [round(_NOMINAL[n % 10] * 10 ** (n // 10), 1) for n in range(_FIRST_BAND, _FIRST_BAND + bands)]


def band_powers(power: np.ndarray, bin_hz: float) -> np.ndarray:
    """The mean square (rows, bands) in each band that the (rows, bins) of `power` cover whole."""
    last = math.floor(10 * math.log10((power.shape[1] - 1) * bin_hz) - 0.5)
    edges = 10 ** ((np.arange(_FIRST_BAND, last + 2) - 0.5) / 10) / bin_hz + 0.5
    bins = edges.astype(int)
    # The bin that an edge cuts is shared between its two bands.
    return np.add.reduceat(power, bins, axis=1)[:, :-1] + np.diff(power[:, bins] * (edges - bins), axis=1)
