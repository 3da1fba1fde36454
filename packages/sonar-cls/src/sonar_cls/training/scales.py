"""The length of a segment and the rates worth trying, from the training audio and its events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import audiofeat
import numpy as np

from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.settings import TrainSettings
from sonar_cls.training.segments import probed

USUAL_RATE, USUAL_SECONDS = 16000, 5.0

# As the backbone hears them: from five of Whisper's tokens to where attention grows costly.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 10.0


@dataclass(frozen=True)
class Windowing:
    """How the training audio is to be cut and heard.

    Attributes:
        seconds: A segment's length.
        hop: From one's start to the next.
        rates: Those to try, the likeliest first. At any but the backbone's own, it hears the sound faster or slower.
        top: The highest frequency that the files hold.
        lengths: Each file's seconds, by path.
    """

    seconds: float
    hop: float
    rates: list[int]
    top: float
    lengths: dict[str, float]

    def applied(self, settings: TrainSettings, rate: int) -> TrainSettings:
        return replace(settings, sample_rate=rate, segment_seconds=self.seconds, max_frequency=min(self.top, rate / 2))


def windowing_of(
    manifest: Manifest, split: Split, settings: TrainSettings, backbones: list[audiofeat.Backbone]
) -> Windowing:
    """Whatever the settings give is kept. Test files play no part."""
    own = backbones[0].sample_rate
    fewest = int(max(_SHORTEST_SECONDS * own, *(each.lengths[0] for each in backbones)))
    most = min(math.inf if settings.segment_seconds else _LONGEST_SECONDS * own, *(e.lengths[1] for e in backbones))
    entries = [e for e, part in zip(manifest.entries, split.parts, strict=True) if part in ("train", "validation")]
    speeds, octaves = speeds_of(entries, settings, own), _octaves(own)
    rates, likeliest = speeds.rates, speeds.likeliest
    seconds = settings.segment_seconds or manifest.segment_seconds
    if seconds is None:
        lengths = [min(e.span[1], speeds.lengths[e.path]) - e.start for e in entries if e.path in speeds.lengths]
        seconds = min(max(USUAL_SECONDS, own / speeds.top / 2), float(np.median(lengths)))
        nearest = min(rates, key=lambda rate: abs(math.log(rate / likeliest)))
        # Longer for the sake of more tokens, but not longer than the clips: a higher rate gives those too.
        shortest = min(2 * fewest / nearest, float(np.median(lengths)))
        seconds = _rounded(float(np.clip(seconds, shortest, most / max(rates))))
    if not settings.sample_rate and max(rates) * seconds < fewest:
        rates = [next((rate for rate in octaves if rate * seconds >= fewest), octaves[-1])]
    fitting = [rate for rate in rates if 0.95 * fewest <= rate * seconds <= most]
    rates = fitting or [min(rates, key=lambda rate: abs(math.log(rate * seconds / fewest)))]
    rates.sort(key=lambda rate: abs(math.log(rate / likeliest)))
    return Windowing(seconds, settings.hop_seconds or seconds, rates, speeds.top, speeds.lengths)


@dataclass(frozen=True)
class Speeds:
    """The `rates` that hold the sound, the `likeliest` best one, the files' `top` frequency and their `lengths`."""

    rates: list[int]
    likeliest: int
    top: float
    lengths: dict[str, float]


def speeds_of(entries: Sequence[Entry], settings: TrainSettings, own: int) -> Speeds:
    """For a backbone whose `own` rate is that. The bands of marked events count, where there are any."""
    infos = probed(entries)
    entries = [entry for entry in entries if entry.path in infos]
    # Nearly every file must hold the band, or the model could tell recorders apart by it. A rate that is asked for
    # is heard as far as some of them do.
    file_rates = [infos[entry.path].sample_rate for entry in entries]
    native = int(np.percentile(file_rates, 90 if settings.sample_rate else 10, method="lower"))
    native = round(2 * settings.max_frequency) if settings.max_frequency else native
    rates = [rate for rate in _octaves(own) if rate <= native * (2 if native < own else 1.1)] or [native]
    if native > max(3 * own, 1.4 * rates[-1]):
        rates.append(native)
    likeliest = min(own, native) if native <= 3 * own else native
    if tops := [e.high for entry in entries for e in entry.events or () if e.high and e.status == "present"]:
        top = float(np.percentile(tops, 90))
        rates = [rate for rate in rates if 2 * top <= rate <= 32 * top] or rates[-1:]
        likeliest = min(native, round(8 * top)) if top < 1000 else max(own, round(2 * top))
    # A model of another rate is a specialist, such as one of birds, and likely best at the speed that it knows.
    if own != USUAL_RATE and likeliest < own:
        likeliest, rates = own, sorted({*rates, own})
    rates = [settings.sample_rate] if settings.sample_rate else rates
    return Speeds(rates, likeliest, native / 2, {path: info.seconds for path, info in infos.items()})


def _octaves(own: int) -> list[int]:
    return [round(own * 2.0**octave) for octave in range(-7, 6)]


def _rounded(seconds: float) -> float:
    """Down to two figures, unless it is within a hair of the next."""
    step = 10 ** (math.floor(math.log10(seconds)) - 1)
    return round(math.floor(seconds / step + 0.05) * step, 9)
