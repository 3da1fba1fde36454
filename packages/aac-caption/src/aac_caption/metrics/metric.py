"""What a metric is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aac_caption.metrics.ngrams import Ngrams, count_ngrams
from aac_caption.metrics.ptb import ptb_tokenize
from aac_caption.metrics.tools import Tool


class MetricUnavailableError(Exception):
    """A metric cannot run on these captions or on this machine. The message gives the reason and the fix."""


@dataclass(frozen=True)
class Captions:
    """One candidate and some references for each clip, with the work that several metrics share done once."""

    candidates: Sequence[str]
    references: Sequence[Sequence[str]]

    @cached_property
    def candidate_words(self) -> list[list[str]]:
        return [ptb_tokenize(caption) for caption in self.candidates]

    @cached_property
    def reference_words(self) -> list[list[list[str]]]:
        return [[ptb_tokenize(caption) for caption in captions] for captions in self.references]

    @cached_property
    def ngrams(self) -> Ngrams:
        return count_ngrams(self.candidate_words, self.reference_words)


@dataclass(frozen=True)
class Measurement:
    """One metric on one set of clips.

    Attributes:
        corpus: The score of the whole set.
        per_clip: Shape (clips,).
        resample: From the times that each clip is drawn, (resamples, clips), to corpus scores, (resamples,).
            None where a bootstrap would mislead.
    """

    corpus: float
    per_clip: np.ndarray
    resample: Callable[[np.ndarray], np.ndarray] | None

    @classmethod
    def mean(cls, per_clip: np.ndarray) -> "Measurement":
        values = np.asarray(per_clip, dtype=np.float64)
        return cls(float(values.mean()), values, lambda weights: weights @ values / weights.sum(axis=1))

    @classmethod
    def pooled(cls, counts: np.ndarray, formula: Callable[[np.ndarray], np.ndarray]) -> "Measurement":
        """For a metric that sums `counts`, (clips, k), over the clips before `formula` maps (n, k) to (n,)."""
        counts = np.asarray(counts, dtype=np.float64)
        corpus = formula(counts.sum(axis=0, keepdims=True))
        return cls(float(corpus[0]), formula(counts), lambda weights: formula(weights @ counts))


@dataclass(frozen=True)
class Metric:
    """A line of the registry.

    Attributes:
        name: The key in every output.
        compute: Called with the `Captions`, then the `Measurement` of each metric in `parts`.
        parts: The metrics that this one is made of.
        tools: What must be installed or fetched first.
    """

    name: str
    compute: Callable[..., Measurement]
    parts: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
