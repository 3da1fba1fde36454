"""Scores in time: all that a model says of a recording, and all that a decoder needs."""

from dataclasses import dataclass

import numpy as np

from sonar_cls.models.sounds import Sound
from sonar_cls.wording import duration

# An event in seconds, hertz and decibels over its background. Its label is an index into the classes.
PEAK = np.dtype(
    [("start", "f8"), ("end", "f8"), ("score", "f8"), ("label", "i4"), ("low", "f4"), ("high", "f4"), ("level", "f4")]
)


@dataclass(frozen=True, kw_only=True)
class Heard:
    """What reading a recording showed.

    Attributes:
        seconds: Its length.
        sample_rate: Its own rate.
        dead: (n, 2) where it has no signal, in seconds and in order.
        repairs: A sentence for each thing that reading it mended.
    """

    seconds: float
    sample_rate: int
    dead: np.ndarray
    repairs: tuple[str, ...] = ()

    @staticmethod
    def after(sound: Sound) -> "Heard":
        """Of a sound that has been read."""
        info = sound.info
        return Heard(seconds=info.seconds, sample_rate=info.sample_rate, dead=sound.dead.spans, repairs=info.notes)


@dataclass(frozen=True, kw_only=True)
class Scores(Heard):
    """`window` is how many seconds the model needs for an answer."""

    window: float

    @property
    def live(self) -> np.ndarray:
        """(n, 2) the stretches that were searched: those between the dead ones, if the model could answer there."""
        spans = np.r_[0, self.dead.ravel(), self.seconds].reshape(-1, 2)
        return spans[self._is_answered(spans) & (spans[:, 1] - spans[:, 0] > 1e-6)]

    @property
    def silence_note(self) -> str:
        """A sentence on any time with no signal."""
        if not len(self.dead):
            stub = f"It lasts only {self.seconds:.2g} s, too little for windows of {self.window:g} s."
            return "" if len(self.live) else stub
        if not len(self.live):
            return "It has no signal."
        amount = duration(float(np.diff(self.dead).sum()) / 3600)
        return f"It has no signal for {amount}, first at {self.dead[0, 0]:,.1f} s."

    def _is_answered(self, spans: np.ndarray) -> np.ndarray:
        return spans[:, 1] - spans[:, 0] >= self.window


@dataclass(frozen=True, kw_only=True)
class Peaks(Scores):
    """`peaks` is every event that a detector found, however weak, as `PEAK` and in order of time."""

    peaks: np.ndarray


@dataclass(frozen=True, kw_only=True)
class WindowScores(Scores):
    """Of a model that hears windows of `window` seconds.

    Attributes:
        logits: float32 (windows, classes), which are NaN where a window has no signal.
        first: Where the first window starts.
        hop: From one window's start to the next.
        unfamiliarity: (windows,) as in `Timeline`. None in scores that were kept without it.
        levels: (windows,) in dB of full scale. Likewise.
    """

    logits: np.ndarray
    first: float
    hop: float
    unfamiliarity: np.ndarray | None = None
    levels: np.ndarray | None = None

    @classmethod
    def of(cls, sound: Sound, first: float, logits: np.ndarray) -> "WindowScores":
        """Of a sound that has been read."""
        shape = sound.shape
        hop, window = shape.hop_samples / shape.sample_rate, shape.segment_samples / shape.sample_rate
        return cls(**vars(Heard.after(sound)), window=window, logits=logits, first=first, hop=hop)

    @property
    def starts(self) -> np.ndarray:
        return self.first + self.hop * np.arange(len(self.logits))

    @property
    def has_signal(self) -> np.ndarray:
        return ~np.isnan(self.logits[:, 0])

    def _is_answered(self, spans: np.ndarray) -> np.ndarray:
        answered = self.starts[self.has_signal]
        return np.searchsorted(answered, spans[:, 1]) > np.searchsorted(answered + self.window, spans[:, 0])
