"""Each event's band and level, from the coarse spectrum that is kept beside every token. It needs no torch."""

from collections.abc import Sequence

import numpy as np

from sonar_cls.models.centres.blocks import BANDS, DB_PER_STEP

# Pairs of Whisper's 80 mel bands, whose edges are given as shares of the sample rate.
_MELS = (2 * np.arange(BANDS + 1) + 0.5) * (15 + 27 * np.log(8) / np.log(6.4)) / 81
_EDGES = np.where(_MELS < 15, _MELS * 200 / 3, 1000 * 6.4 ** ((_MELS - 15) / 27)) / 16000
_POWERS = np.r_[0, 10 ** (np.arange(1, 256) * DB_PER_STEP / 10)]
# Noise alone lifts one token's band by up to about this many dB, and a longer stretch by less.
_CHANCE_DB = 6.5
# Bands this far below an event's loudest are only its leakage.
_RANGE = 1e-3
_BACKGROUND_TOKENS = 256


def measured(
    events: np.ndarray, spectra: np.ndarray, offset: int, stretch: int, band: Sequence[float] | None, rate: int
) -> None:
    """Fills in `low`, `high` and `level`. Where no band stands out, the first two are NaN.

    Args:
        events: Their starts and ends are rows of `spectra`.
        spectra: (tokens, BANDS) bytes.
        offset: The number, in the recording, of its first token.
        stretch: The background is each band's median over the stretch of so many tokens that an event begins in.
        band: In Hz, where to look; None for anywhere.
        rate: At which the recording was read.
    """
    edges, (bottom, top) = _EDGES * rate, band or (0, np.inf)
    searched = np.flatnonzero((edges[1:] > min(bottom, edges[-2])) & (edges[:-1] < max(top, edges[1])))
    firsts = np.minimum(events["start"].astype(int), len(spectra) - 1)
    lasts = np.maximum(np.ceil(events["end"]).astype(int), firsts + 1)
    stretches = (firsts + offset) // stretch
    for number in np.unique(stretches):
        own, start = np.flatnonzero(stretches == number), max(0, number * stretch - offset)
        # The last stretch of a recording may be short, so it reaches back.
        around = spectra[max(0, min(start, len(spectra) - stretch)) : start + stretch, searched]
        around = around[around[:, 0] > 0] if around[:, 0].any() else np.ones_like(around[:1])
        usual = np.median(_POWERS[around[:: -(-len(around) // _BACKGROUND_TOKENS)]], axis=0)
        spans = (spectra[first:last, searched] for first, last in zip(firsts[own], lasts[own], strict=True))
        powers = np.maximum([_POWERS[span].mean(axis=0) for span in spans], _POWERS[1])
        above, excess = 10 * np.log10(powers / usual), powers - usual
        least = np.maximum(above.max(axis=1) / 3, _CHANCE_DB / np.sqrt(lasts[own] - firsts[own]))
        stands_out = (above >= least[:, None]) & (excess >= _RANGE * excess.max(axis=1, keepdims=True))
        low, high = stands_out.argmax(axis=1), len(searched) - stands_out[:, ::-1].argmax(axis=1)
        within = (np.arange(len(searched)) >= low[:, None]) & (np.arange(len(searched)) < high[:, None])
        events["level"][own] = 10 * np.log10((powers * within).sum(axis=1) / (usual * within).sum(axis=1))
        for name, place in (("low", low), ("high", high)):
            events[name][own] = np.where(stands_out.any(axis=1), edges[searched[0] + place], np.nan)
