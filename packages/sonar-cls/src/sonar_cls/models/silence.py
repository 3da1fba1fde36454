"""Windows that hold dead time. What a model makes of silence that it never heard is luck, so it is given none."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import audiofeat
import numpy as np

from sonar_cls.models.sounds import Sound
from sonar_cls.spans import covered, runs

# Resampling smears the edge of a dropout over about this many samples.
_SMEAR = 16
_SILENT_SHARE, _COMMON_SHARE = 0.1, 0.05


def live_seconds(sound: Sound, starts: np.ndarray) -> np.ndarray:
    """Of the windows at these times."""
    ends = np.minimum(starts + sound.shape.segment_seconds, sound.info.seconds)
    return ends - starts - covered(sound.dead.spans, starts, ends)


def silent_stretches(sound: Sound) -> np.ndarray:
    """Its dead time, and the zeros that make up a short file."""
    filled = [[sound.info.seconds, sound.info.seconds + sound.shape.segment_seconds]] * (sound.shape.fill == "zeros")
    return np.vstack([sound.dead.spans, *filled])


@dataclass(frozen=True)
class Silence:
    """What a run's training audio had of it.

    Attributes:
        is_known: Whether windows were often part silence, as clips that were padded are. Such a run hears it as it is.
        least_signal: The seconds of signal below which a window gets no answer.
    """

    is_known: bool
    least_signal: float

    @classmethod
    def unknown(cls, window: float) -> "Silence":
        return cls(False, float(np.clip(0.5, window / 10, window / 4)))

    @classmethod
    def of(cls, clips: Iterable[audiofeat.Clip], shape: audiofeat.FeatureSettings) -> "Silence":
        """From the first window of each clip."""
        window, live, silent = shape.segment_seconds, [], []
        for clip in clips:
            with suppress(audiofeat.AudioError):  # It is named where it is read for its sound.
                starts, _ = next((sound := Sound.of(clip, shape)).windows(1))
                if (seconds := float(live_seconds(sound, starts)[0])) > 1e-3 * window:
                    live.append(seconds)
                    silent.append(covered(silent_stretches(sound), starts, starts + window)[0] / window)
        is_known = np.sum(np.greater(silent, _SILENT_SHARE)) > _COMMON_SHARE * len(silent)
        # One window at the edge of a dropout must not lower the bar for all.
        least = float(np.percentile(live or [window], 0 if is_known else 2))
        return cls(bool(is_known), min(cls.unknown(window).least_signal, least / 2))

    def has_signal(self, sound: Sound, starts: np.ndarray) -> np.ndarray:
        return live_seconds(sound, starts) >= self.least_signal * (1 - 1e-6)

    def is_whole(self, sound: Sound, starts: np.ndarray) -> np.ndarray:
        """Whether each of the windows at these times can be heard as it is."""
        return self.is_known | (covered(silent_stretches(sound), starts, starts + sound.shape.segment_seconds) < 1e-6)


def mended(window: np.ndarray, silent: np.ndarray) -> np.ndarray:
    """The window with each of its (n, 2) `silent` stretches, in samples, filled by the sound beside it in a mirror."""
    is_silent = np.zeros(len(window), bool)
    silent = silent[(silent[:, 1] > 0) & (silent[:, 0] < len(window))]
    for start, end in np.clip(silent + np.array([-_SMEAR, _SMEAR]), 0, len(window)).round().astype(int):
        is_silent[start:end] = True
    live = window[~is_silent]
    if not len(live):
        return window
    mirror, window, filled = np.r_[live, live[::-1]], window.copy(), 0
    for start, end in runs(is_silent):
        # Backwards from the gap's start; or, at the window's start, backwards from where the sound begins.
        places = start - filled - 1 - np.arange(end - start) if start else np.arange(end)[::-1]
        window[start:end] = mirror.take(places, mode="wrap")
        filled += end - start
    return window
