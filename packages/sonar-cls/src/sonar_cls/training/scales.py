"""The length of a segment and the rates worth trying, from the training audio and its events."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import TrainSettings
from sonar_cls.training.segments import probed

# Backbones were trained at this rate. Reading a file at another plays it faster or slower to them.
OWN_RATE = 16000
_RATES = [round(OWN_RATE * 2.0**octave) for octave in range(-7, 6)]
# In samples: from five of Whisper's tokens to ten seconds' worth, beyond which attention grows costly.
_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 1600, 160_000
_FRAME_SAMPLES = 160
_USUAL_SEGMENT_SECONDS, _LONGEST_WINDOW_SECONDS = 5.0, 10.0
# A window much longer than an event dilutes it with background, and joins it to its neighbours.
_WINDOW_PER_EVENT, _HOPS_PER_WINDOW = 1.25, 4


@dataclass(frozen=True)
class Scale:
    """A segment's `seconds`, the `rates` at which to try it, the likeliest first, and each file's length."""

    seconds: float
    rates: list[int]
    lengths: dict[str, float]


def scale_of(manifest: Manifest, split: Split, settings: TrainSettings) -> Scale:
    """Whatever the settings give is kept. Test files play no part."""
    entries = [e for e, part in zip(manifest.entries, split.parts, strict=True) if part in ("train", "validation")]
    infos = probed(entries)
    entries = [entry for entry in entries if entry.path in infos]
    events = [event for entry in entries for event in entry.events or () if event.status == "present"]
    # Nearly every file must hold the band, or the model could tell recorders apart by it.
    native = int(np.percentile([infos[entry.path].sample_rate for entry in entries], 10, method="lower"))
    rates = [rate for rate in _RATES if rate <= native * (2 if native < OWN_RATE else 1.1)] or [native]
    if native > max(3 * OWN_RATE, 1.4 * rates[-1]):
        rates.append(native)
    likeliest = min(OWN_RATE, native) if native <= 3 * OWN_RATE else native
    if tops := [event.high for event in events if event.high]:
        top = float(np.percentile(tops, 90))
        rates = [rate for rate in rates if 2 * top <= rate <= 32 * top] or rates[-1:]
        likeliest = min(native, round(8 * top)) if top < 1000 else max(OWN_RATE, round(2 * top))
    rates = [settings.sample_rate] if settings.sample_rate else rates

    lengths = [min(entry.span[1], infos[entry.path].seconds) - entry.start for entry in entries if entry.labels]
    seconds = settings.segment_seconds or manifest.segment_seconds
    if seconds is None:
        seconds = min(max(_USUAL_SEGMENT_SECONDS, OWN_RATE / native), float(np.median(lengths)))
        if events:
            durations = [min(event.end, _LONGEST_WINDOW_SECONDS + event.start) - event.start for event in events]
            # Points have no length to go by. A window longer than the files would be mostly their padding.
            usual = _WINDOW_PER_EVENT * float(np.median(durations)) or 2.0
            seconds = min(usual, _LONGEST_WINDOW_SECONDS, float(np.percentile(lengths, 25)))
        nearest = min(rates, key=lambda rate: abs(math.log(rate / likeliest)))
        # Longer for the sake of more tokens, but not longer than the clips: a higher rate gives those too.
        shortest = min(2 * _SHORTEST_SEGMENT / nearest, float(np.median(lengths)))
        seconds = _rounded(float(np.clip(seconds, shortest, _LONGEST_SEGMENT / max(rates))))
    if not settings.sample_rate and max(rates) * seconds < _SHORTEST_SEGMENT:
        rates = [next((rate for rate in _RATES if rate * seconds >= _SHORTEST_SEGMENT), _RATES[-1])]
    fitting = [rate for rate in rates if 0.95 * _SHORTEST_SEGMENT <= rate * seconds <= _LONGEST_SEGMENT]
    rates = fitting or [min(rates, key=lambda rate: abs(math.log(rate * seconds / _SHORTEST_SEGMENT)))]
    rates.sort(key=lambda rate: abs(math.log(rate / likeliest)))
    return Scale(seconds, rates, {path: info.seconds for path, info in infos.items()})


def _rounded(seconds: float) -> float:
    """Down to two figures, unless it is within a hair of the next."""
    step = 10 ** (math.floor(math.log10(seconds)) - 1)
    return round(math.floor(seconds / step + 0.05) * step, 9)


def hop_of(settings: TrainSettings, seconds: float, rate: int | None = None) -> float:
    """For detection it is a whole number of frames at `rate`, so that overlapping windows can share them."""
    if settings.hop_seconds or settings.task != "detect":
        return settings.hop_seconds or seconds
    hop = seconds / _HOPS_PER_WINDOW
    return hop if rate is None else max(1, round(hop * rate / _FRAME_SAMPLES)) * _FRAME_SAMPLES / rate


def with_detection_scale(manifest: Manifest, split: Split, settings: TrainSettings) -> TrainSettings:
    if not (settings.segment_seconds and settings.sample_rate):
        scale = scale_of(manifest, split, settings)
        settings = replace(settings, segment_seconds=scale.seconds, sample_rate=scale.rates[0])
    assert settings.segment_seconds is not None
    return replace(settings, hop_seconds=hop_of(settings, settings.segment_seconds, settings.sample_rate))
