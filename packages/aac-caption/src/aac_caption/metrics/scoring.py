"""Scoring candidates against references with any of the metrics."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from petl_methods import InputError

from aac_caption.corpora.columns import MAX_CAPTION_CHARACTERS
from aac_caption.metrics import METRICS
from aac_caption.metrics.metric import Captions, Measurement, MetricUnavailableError
from aac_caption.metrics.tools import Tool


def tools_of(name: str) -> list[Tool]:
    """The tools of a metric and of its parts."""
    return list(
        dict.fromkeys([*(tool for part in METRICS[name].parts for tool in tools_of(part)), *METRICS[name].tools])
    )


FAST_METRICS = tuple(name for name in METRICS if not tools_of(name))
"""The metrics that need no Java, no model and no download."""

_GROUPS = {"all": tuple(METRICS), "fast": FAST_METRICS, "bleu": tuple(name for name in METRICS if "bleu" in name)}


@dataclass(frozen=True)
class Scores:
    """Every metric that was asked for is either in `corpus` and `per_clip`, or in `unavailable` with the reason."""

    _measurements: dict[str, Measurement] = field(repr=False)
    unavailable: dict[str, str]

    @property
    def corpus(self) -> dict[str, float]:
        return {name: measurement.corpus for name, measurement in self._measurements.items()}

    @property
    def per_clip(self) -> dict[str, np.ndarray]:
        """Arrays of shape (clips,), in the order of the candidates."""
        return {name: measurement.per_clip for name, measurement in self._measurements.items()}

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Corpus scores, (resamples,), given the times that each clip is drawn, (resamples, clips).

        BLEU and METEOR pool their counts again. CIDEr-D keeps the n-gram weights of the whole set.
        """
        return {name: of.resample(weights) for name, of in self._measurements.items() if of.resample}

    def __repr__(self) -> str:
        return f"Scores(corpus={self.corpus}, unavailable={list(self.unavailable)})"


def score_captions(
    candidates: Sequence[str], references: Sequence[Sequence[str]], metrics: str | Iterable[str] = "all"
) -> Scores:
    """Score one caption per clip against that clip's references. Nothing is downloaded.

    Args:
        candidates: As the system wrote them: they are tokenized here.
        references: For each clip, one or more captions.
        metrics: Names such as "cider_d", or the groups "bleu", "fast" (no tools needed) and "all". One that
            cannot run is reported in `unavailable`, and the others are still computed.
    """
    names = metric_names(metrics)
    captions = _checked(candidates, references)
    unavailable = unavailable_metrics(names)
    done: dict[str, Measurement] = {}

    def measure(name: str) -> Measurement:
        if name in unavailable:
            raise MetricUnavailableError(unavailable[name])
        if name not in done:
            try:
                done[name] = METRICS[name].compute(captions, *map(measure, METRICS[name].parts))
            except MetricUnavailableError as error:
                unavailable[name] = str(error)
                raise
        return done[name]

    for name in names:
        with suppress(MetricUnavailableError):
            measure(name)
    return Scores(
        {name: done[name] for name in names if name in done},
        {name: unavailable[name] for name in names if name in unavailable},
    )


def unavailable_metrics(metrics: str | Iterable[str] = "all") -> dict[str, str]:
    """Those of `metrics` that cannot run here, each with the reason and the fix. Quick: call it before training."""
    return {name: " ".join(problems) for name in metric_names(metrics) if (problems := _problems(name))}


def metric_names(metrics: str | Iterable[str]) -> list[str]:
    """The registry's names for a list as a user types it: "CIDEr-D, bleu" is understood."""
    typed = re.split(r"[,\s]+", metrics if isinstance(metrics, str) else ",".join(metrics))
    names = [name.lower().replace("-", "_") for name in typed if name]
    unknown = [name for name in names if name not in METRICS and name not in _GROUPS]
    if unknown or not names:
        raise InputError(f'"{", ".join(unknown)}" is no metric. Choose from {", ".join([*_GROUPS, *METRICS])}.')
    return list(dict.fromkeys(member for name in names for member in _GROUPS.get(name, [name])))


def _problems(name: str) -> list[str]:
    return list(dict.fromkeys(problem for tool in tools_of(name) if (problem := tool.problem())))


def _checked(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> Captions:
    if isinstance(candidates, str) or any(isinstance(of_clip, str) for of_clip in references):
        raise InputError("Give a list of candidates, and for each of them a list of references.")
    captions = Captions(list(candidates), [list(of_clip) for of_clip in references])
    if len(candidates) != len(references) or not captions.candidates:
        raise InputError(f"There are {len(candidates)} candidates for {len(references)} clips. Give one for each clip.")
    for index, (candidate, of_clip) in enumerate(zip(captions.candidates, captions.references, strict=True)):
        if not all(isinstance(text, str) and len(text) <= MAX_CAPTION_CHARACTERS for text in (candidate, *of_clip)):
            raise InputError(f"Clip {index}: captions must be text of at most {MAX_CAPTION_CHARACTERS:,} characters.")
    for index, words in enumerate(captions.reference_words):
        if not (words and all(words)):
            raise InputError(f"Clip {index} has no references, or one without words: {captions.references[index]}.")
    return captions


def describe_unavailable(unavailable: dict[str, str]) -> str:
    """A line for each reason."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in unavailable.items():
        names_by_reason.setdefault(reason, []).append(name)
    return "\n".join(f"unavailable: {', '.join(names)}. {reason}" for reason, names in names_by_reason.items())
