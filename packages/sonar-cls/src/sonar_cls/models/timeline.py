"""A classifier's decoder: from scores in time to a class for each segment. It needs no model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.window_scores import Scores, WindowScores

NO_SIGNAL = "no signal"


@dataclass(frozen=True)
class Timeline:
    """What a classifier hears in one file, segment by segment. `pandas.DataFrame` makes a row of each.

    Attributes:
        path: The file, or "<samples>" for an array.
        classes: The columns of `probabilities`.
        starts: (segments,) in seconds.
        ends: (segments,) in seconds.
        probabilities: (segments, classes), which are NaN where a segment has no signal.
    """

    path: Path
    classes: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray

    def __iter__(self) -> Iterator[dict[str, str | float]]:
        columns = ["path", "start", "end", "predicted", *(f"p_{name}" for name in self.classes)]
        rows = zip(self.starts.tolist(), self.ends.tolist(), self.labels, *self.probabilities.T.tolist(), strict=True)
        return (dict(zip(columns, (str(self.path), *row), strict=True)) for row in rows)

    @property
    def labels(self) -> list[str]:
        """The likeliest class of each segment, or "no signal"."""
        names = (*self.classes, NO_SIGNAL)
        return [names[index] for index in np.where(self._has_signal, self.probabilities.argmax(axis=1), -1)]

    @property
    def verdict(self) -> str:
        """The class whose probability, averaged over the segments with a signal, is highest; or "no signal"."""
        heard = self.probabilities[self._has_signal]
        return self.classes[heard.mean(axis=0).argmax()] if len(heard) else NO_SIGNAL

    @property
    def confidence(self) -> float:
        """The verdict's average probability, or NaN."""
        heard = self.probabilities[self._has_signal]
        return float(heard.mean(axis=0).max()) if len(heard) else np.nan

    @property
    def _has_signal(self) -> np.ndarray:
        return ~np.isnan(self.probabilities[:, 0])


def timeline_of(path: Path, classes: tuple[str, ...], scores: Scores) -> Timeline:
    assert isinstance(scores, WindowScores)
    powers = np.exp(scores.logits.astype(np.float64) - scores.logits.max(axis=1, keepdims=True))
    ends = np.minimum(scores.starts + scores.window, scores.seconds)
    return Timeline(path, classes, scores.starts, ends, powers / powers.sum(axis=1, keepdims=True))


def runs_of(timeline: Timeline) -> Iterator[Event]:
    """Each run of segments of one class, with its mean probability over them."""
    labels, confidences = timeline.labels, timeline.probabilities.max(axis=1)
    for label, run in groupby(range(len(labels)), labels.__getitem__):
        indices = list(run)
        if not np.isnan(score := float(confidences[indices].mean())):
            yield Event(float(timeline.starts[indices[0]]), float(timeline.ends[indices[-1]]), label, score=score)
