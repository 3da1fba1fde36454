"""A classifier's decoder: from scores in time to an answer for each segment. It needs no model."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonar_cls.models.window_scores import Scores, WindowScores

UNKNOWN, NO_SIGNAL = "unknown", "no signal"


def segment_columns(classes: tuple[str, ...]) -> list[str]:
    return ["path", "start", "end", "predicted", *(f"p_{name}" for name in classes), "best_guess", "unfamiliarity"]


@dataclass(frozen=True)
class Timeline:
    """What a classifier hears in one file, segment by segment. `pandas.DataFrame` makes a row of each.

    Attributes:
        path: The file, or "<samples>" for an array.
        classes: The columns of `probabilities`.
        starts: (segments,) in seconds.
        ends: (segments,) in seconds.
        probabilities: (segments, classes), which are NaN where a segment has no signal.
        unfamiliarity: (segments,) how unlike the training audio each is. Above 1 it is unknown. NaN with no signal,
            or if the run cannot tell.
        levels: (segments,) in dB of full scale, within the model's band.
    """

    path: Path
    classes: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray
    unfamiliarity: np.ndarray
    levels: np.ndarray

    def __iter__(self) -> Iterator[dict[str, str | float]]:
        cells = (self.starts.tolist(), self.ends.tolist(), self.labels, *self.probabilities.T.tolist())
        rows = zip(*cells, self.best_guesses, self.unfamiliarity.tolist(), strict=True)
        columns = segment_columns(self.classes)
        return (dict(zip(columns, (str(self.path), *row), strict=True)) for row in rows)

    @property
    def labels(self) -> list[str]:
        """The answer for each segment: its likeliest class, "unknown" or "no signal"."""
        return [UNKNOWN if own else guess for guess, own in zip(self.best_guesses, self.is_unknown, strict=True)]

    @property
    def best_guesses(self) -> list[str]:
        """The likeliest class of each segment, however unfamiliar it is; or "no signal"."""
        names = (*self.classes, NO_SIGNAL)
        return [names[index] for index in np.where(self.has_signal, self.probabilities.argmax(axis=1), -1)]

    @property
    def verdict(self) -> str:
        """The answer for the whole file: its best guess, or "unknown" if most of its signal is."""
        return UNKNOWN if 2 * self.is_known.sum() < self.has_signal.sum() else self.best_guess

    @property
    def best_guess(self) -> str:
        """The class with the highest average probability, over the known segments if it has any; or "no signal"."""
        return self.classes[self._average.argmax()] if self.has_signal.any() else NO_SIGNAL

    @property
    def answer(self) -> str:
        """In words, as in "tanker (93%)" or "unknown (best guess: tanker)"."""
        if self.verdict != self.best_guess:
            return f"{self.verdict} (best guess: {self.best_guess})"
        return f"{self.verdict} ({self.confidence:.0%})" if self.has_signal.any() else self.verdict

    @property
    def confidence(self) -> float:
        """The best guess's average probability, or NaN."""
        return float(self._average.max()) if self.has_signal.any() else np.nan

    @property
    def has_signal(self) -> np.ndarray:
        """(segments,)"""
        return ~np.isnan(self.probabilities[:, 0])

    @property
    def is_known(self) -> np.ndarray:
        """(segments,) whether its answer is a class."""
        return self.has_signal & ~self.is_unknown

    @property
    def is_unknown(self) -> np.ndarray:
        """(segments,) whether its answer is "unknown"."""
        return self.unfamiliarity > 1

    @property
    def _average(self) -> np.ndarray:
        return self.probabilities[self.is_known if self.is_known.any() else self.has_signal].mean(axis=0)


def timeline_of(path: Path, classes: tuple[str, ...], scores: Scores) -> Timeline:
    assert isinstance(scores, WindowScores)
    powers = np.exp(scores.logits.astype(np.float64) - scores.logits.max(axis=1, keepdims=True))
    ends, lacking = np.minimum(scores.starts + scores.window, scores.seconds), np.full(len(powers), np.nan)
    measures = (lacking if each is None else each for each in (scores.unfamiliarity, scores.levels))
    return Timeline(path, classes, scores.starts, ends, powers / powers.sum(axis=1, keepdims=True), *measures)
