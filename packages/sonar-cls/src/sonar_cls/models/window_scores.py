"""Scores in time: all that a model says of a recording, and all that a decoder needs."""

from dataclasses import dataclass

import numpy as np

from sonar_cls.models.sounds import Sound
from sonar_cls.wording import duration


@dataclass(frozen=True)
class WindowScores:
    """Times are in seconds in the recording.

    Attributes:
        logits: float32 (windows, classes), which are NaN where a window has no signal.
        first: Where the first window starts.
        hop: From one window's start to the next.
        window: How long each lasts.
        seconds: The recording's length.
        sample_rate: Its own rate.
        dead: (n, 2) where it has no signal, in order.
        repairs: A sentence for each thing that reading it mended.
    """

    logits: np.ndarray
    first: float
    hop: float
    window: float
    seconds: float
    sample_rate: int
    dead: np.ndarray
    repairs: tuple[str, ...] = ()

    @classmethod
    def of(cls, sound: Sound, first: float, logits: np.ndarray) -> "WindowScores":
        """Of a sound that has been read."""
        shape, info = sound.shape, sound.info
        hop, window = shape.hop_samples / shape.sample_rate, shape.segment_samples / shape.sample_rate
        return cls(logits, first, hop, window, info.seconds, info.sample_rate, sound.dead.spans, info.notes)

    @property
    def starts(self) -> np.ndarray:
        return self.first + self.hop * np.arange(len(self.logits))

    @property
    def has_signal(self) -> np.ndarray:
        return ~np.isnan(self.logits[:, 0])

    @property
    def live(self) -> np.ndarray:
        """(n, 2) the stretches that were searched: those between the dead ones, if a window there had an answer."""
        spans = np.r_[0, self.dead.ravel(), self.seconds].reshape(-1, 2)
        answered = self.starts[self.has_signal]
        is_heard = np.searchsorted(answered, spans[:, 1]) > np.searchsorted(answered + self.window, spans[:, 0])
        return spans[is_heard & (spans[:, 1] - spans[:, 0] > 1e-6)]

    @property
    def silence_note(self) -> str:
        """A sentence on any time with no signal."""
        if not len(self.dead):
            stub = f"It lasts only {self.seconds:.2g} s, too little for windows of {self.window:g} s."
            return "" if self.has_signal.any() else stub
        if not self.has_signal.any():
            return "It has no signal."
        amount = duration(float(np.diff(self.dead).sum()) / 3600)
        return f"It has no signal for {amount}, first at {self.dead[0, 0]:,.1f} s."
