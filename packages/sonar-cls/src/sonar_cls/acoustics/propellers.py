"""Shaft and blade rates, read from a DEMON spectrum as an analyst would.

The shaft rate is the fundamental of the lines, and the blade rate is the harmonic that stands out among them.
"""

import numpy as np

from sonar_cls.acoustics import demon
from sonar_cls.acoustics.grams import background, decibels, median_share, peaks_over, threshold
from sonar_cls.acoustics.tracks import Line

_BLADES = range(3, 8)
_HARMONICS = np.arange(1, 65)
_SLOWEST_SHAFT_HZ, _SLOWEST_BLADE_HZ = 0.7, 3.0
# Once a propeller is certain, few places are left to look at, so a fainter line there will do.
_FAINT_PROBABILITY = 1e-4
_COMB = 4
# A blade rate is this many times as strong as the harmonic before it, and as each of those up to its double.
_OVER_LOWER, _OVER_HIGHER = 1.25, 3.0
_OVER_FUNDAMENTAL = 1.5


def propeller_of(modulation: demon.Modulation, probability: float) -> list[Line]:
    """The rates of the clearest propeller: none, one or both. Noise alone gives any with at most that `probability`.

    One line alone could be either rate, and is given as the blade rate, with no `harmonic`.
    """
    profile, rows = modulation.power.mean(axis=0), modulation.rows

    def heights(bins: np.ndarray | int) -> np.ndarray:
        return profile[bins] / np.maximum(background(profile, bins) / median_share(rows), 1)

    faint = threshold(rows, _FAINT_PROBABILITY)
    peaks = peaks_over(profile, faint, round(_SLOWEST_SHAFT_HZ / demon.BIN_HZ))
    peaks = peaks[heights(peaks) > faint]
    below, top, above = (np.log(profile[peaks + step] + 1e-9) for step in (-1, 0, 1))
    hz = (peaks + (above - below) / (2 * (2 * top - above - below))) * demon.BIN_HZ
    # A peak is certain by itself, or together with its first harmonics.
    each = probability / (2 * modulation.bands_tried * len(profile))
    alone, together = threshold(rows, each), threshold(_COMB * rows, each)
    combs = np.round(np.outer(hz, _HARMONICS[:_COMB]) / demon.BIN_HZ).astype(int)
    combs = heights(combs % len(profile)) * (combs < len(profile))
    is_certain = (hz >= demon.LOWEST_HZ) & ((heights(peaks) > alone) | (combs.mean(axis=1) > together))
    if not is_certain.any():
        return []
    fundamental, numbers = _fundamental(hz, int(np.argmax(is_certain)))
    # A shaft rate may show only in the spacing of its harmonics, with no peak of its own.
    bins = {1: round(fundamental / demon.BIN_HZ)} | dict(zip(numbers, peaks, strict=True))
    rates = _named(np.r_[0, _at(profile, fundamental)], set(numbers.tolist()) - {0}, fundamental)
    return [
        Line(kind, number * fundamental, float(decibels(heights(bins[number]))), 0, number * is_known, fundamental)
        for kind, number, is_known in rates
    ]


def _named(strengths: np.ndarray, lines: set[int], fundamental: float) -> list[tuple[str, int, bool]]:
    """Each rate's kind and harmonic, and whether its kind is known. `lines` are the harmonics that clearly show."""
    strongest, blades = (max(among, key=lambda number: strengths[number]) for among in (lines, _BLADES))
    rivals = max(_OVER_LOWER * strengths[blades - 1], _OVER_HIGHER * strengths[blades + 1 : 2 * blades].max())
    if blades in lines and strengths[blades] > rivals and strongest in (1, blades):
        return [("shaft", 1, True), ("blade", blades, True)]
    if len(lines) >= 3 and fundamental < _SLOWEST_BLADE_HZ:
        return [("shaft", 1, True)]
    strongest = max(lines & {1, 2, *_BLADES} or {min(lines)}, key=lambda number: strengths[number])
    is_fundamental = 1 in lines and _OVER_FUNDAMENTAL * strengths[1] > strengths[strongest]
    return [("blade", 1 if is_fundamental else strongest, False)]


def _at(profile: np.ndarray, fundamental: float) -> np.ndarray:
    """The higher of the two bins at each harmonic."""
    lower = np.minimum(fundamental * _HARMONICS / demon.BIN_HZ, len(profile)).astype(int)
    return np.r_[profile, 0, 0][[lower, lower + 1]].max(axis=0)


def _fundamental(hz: np.ndarray, anchor: int) -> tuple[float, np.ndarray]:
    """That of the line at `anchor`, and each line's number among its harmonics, or 0.

    A slower fundamental fits more lines by chance, so it must have a line of its own, or explain two more.
    """

    def numbers_for(order: int) -> np.ndarray:
        numbers = np.round(hz * order / hz[anchor]).astype(int)
        fits = np.abs(hz - numbers * hz[anchor] / order) <= 0.6 * demon.BIN_HZ * np.maximum(numbers / order, 1)
        return numbers * (fits & (numbers <= _HARMONICS[-1]))

    def merit(order: int) -> float:
        numbers = numbers_for(order)
        doubts = (1 not in numbers) + (order - 1) // _BLADES[-1] + (order > 1) / 2 + order / 50
        return np.count_nonzero(numbers[numbers < 2 * order] % order) - doubts

    orders = [order for order in _HARMONICS.tolist() if order == 1 or hz[anchor] / order >= _SLOWEST_SHAFT_HZ]
    numbers = numbers_for(max(orders, key=merit))
    return float(numbers @ hz / (numbers @ numbers)), numbers
