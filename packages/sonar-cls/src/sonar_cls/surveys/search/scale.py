"""The window and the playback speed that suit some examples.

Both are rungs of a ladder that doubles, so that other examples of about that band find the audio's tokens kept.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import audiofeat
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonar_cls.settings import TrainSettings
from sonar_cls.surveys.search.examples import Example

# The ladder is laid out for a backbone of this rate.
_OWN_RATE = 16000
_SHORTEST_WINDOW, LONGEST_WINDOW = 0.001, 5.0
# In samples: eight of Whisper's tokens, and ten seconds' worth.
_FEWEST, _MOST = 2500, 160_000
_LOWEST_RATE = _OWN_RATE // 64
# A point label says nothing of length.
_POINT_SECONDS = 1.0
_EXAMPLES_HEARD = 15
# Noise alone peaks at about five times its usual power, once smoothed over nine cells.
_STANDS_OUT, _FAINTEST = 10.0, 1e-3


def scale_for(examples: Sequence[Example], native: int, own_rate: int, asked: TrainSettings) -> tuple[int, float]:
    """The rate, and the window in seconds, for a backbone of `own_rate`. What is `asked` is kept."""
    rate = asked.sample_rate or rate_for(examples, native, asked.segment_seconds, asked.channel) * own_rate // _OWN_RATE
    window = asked.segment_seconds or window_for(examples, rate * _OWN_RATE // own_rate)
    return rate, window


def window_for(examples: Sequence[Example], rate: int | None = None) -> float:
    """About twice a mark, which has surroundings, and no more than a clip, which has none."""
    wanted = np.median(
        [2**1.5 * (each.seconds or _POINT_SECONDS) if each.is_mark else 1.05 * each.seconds for each in examples]
    )
    seconds = _rung(LONGEST_WINDOW, float(np.clip(wanted, _SHORTEST_WINDOW, LONGEST_WINDOW)))
    if rate is None:
        return seconds
    return float(np.clip(seconds, _rung(LONGEST_WINDOW, 1.99 * _FEWEST / rate), _rung(LONGEST_WINDOW, _MOST / rate)))


def rate_for(examples: Sequence[Example], native: int, seconds: float | None, channel: int | None) -> int:
    """`native` is the rate that nearly all searched files have at least. `seconds` is the window, if it is set."""
    native = min(native, int(np.median([each.info.sample_rate for each in examples])))
    heard = examples[:: -(-len(examples) // _EXAMPLES_HEARD)]
    wanted = np.sort([_rate_for_band(each.high) if each.high else _rate_by_ear(each, channel) for each in heard])
    # A rate that is too low loses the sound, and one that is too high only blurs it.
    rate = _rung(_OWN_RATE, 2**0.5 * min(float(wanted[len(wanted) * 2 // 3]), native))
    window = seconds or window_for(examples)
    rate = max(rate, _LOWEST_RATE, min(_rung(_OWN_RATE, 1.99 * _FEWEST / window), _rung(_OWN_RATE, 2 * native)))
    return max(1, round(min(rate, _rung(_OWN_RATE, _MOST / seconds)) if seconds else rate))


def _rung(origin: float, value: float) -> float:
    """The highest at or below `value`."""
    return origin * 2.0 ** math.floor(math.log2(value / origin) + 1e-9)


def _rate_for_band(top: float) -> float:
    """A low call is heard best in the lowest quarter of a backbone's range, where its bands are narrow."""
    return min(8 * top, _OWN_RATE) if top < _OWN_RATE / 2 else 2**1.5 * top


def _rate_by_ear(example: Example, channel: int | None) -> float:
    """From what rises above its band's usual level. A steady sound is heard at its own speed."""
    rate, length = example.info.sample_rate, min(example.seconds or _POINT_SECONDS, LONGEST_WINDOW)
    middle, reach = (example.start + example.end) / 2, length * (2 if example.is_mark else 0.5)
    start, size = max(0.0, middle - reach), 2 ** max(4, round(math.log2(rate * length / 16)))
    samples = np.zeros(0, np.float32)
    with suppress(audiofeat.AudioError):  # The store names it.
        samples = audiofeat.read_audio(example.path, channel=channel, start=start, end=middle + reach)
    if len(samples) < 4 * size or rate * length < size:
        return _OWN_RATE
    frames = sliding_window_view(samples, size)[:: size // 2] * np.hanning(size + 1)[:-1]
    bordered = np.pad(np.abs(np.fft.rfft(frames)) ** 2, 1, constant_values=np.nan)
    power = np.nanmean(sliding_window_view(bordered, (3, 3)), axis=(2, 3))
    times = start + (np.arange(len(power)) + 1) * size / 2 / rate
    # Below the median, since a clip may be nearly all call.
    peak, usual = power[np.abs(times - middle) <= length / 2].max(axis=0, initial=0), np.percentile(power, 35, axis=0)
    excess = np.where(peak > _STANDS_OUT * usual, peak, 0)
    # Chance lifts single bins, and a sound lifts its neighbours too.
    is_sound = np.convolve(excess > _FAINTEST * excess.max(), np.ones(7), "same") >= 7
    if not is_sound.any():
        return _OWN_RATE
    hertz = np.fft.rfftfreq(size, 1 / rate)
    bottom, bulk = hertz[np.searchsorted(excess.cumsum(), np.multiply([0.25, 0.9], excess.sum()))]
    top = hertz[is_sound].max()  # Lower than a person would mark it, since a sound's ends are faint.
    return _rate_for_band(bulk) if bottom > _OWN_RATE / 2 else min(_OWN_RATE, 2**0.5 * _rate_for_band(top))
