"""Scoring a study's methods on the same test clips and the same resamples of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.reports import Difference, interval, paired_difference, resample_weights, with_seed_noise

from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.manifest import Manifest
from aac_caption.metrics.scoring import score_captions
from aac_caption.runs import TEST_CAPTIONS
from aac_caption.study.trials import Trial


@dataclass(frozen=True)
class Result:
    """One method on one set of clips. For each metric, `values` is (seeds,) and `resampled` (seeds, resamples)."""

    values: dict[str, np.ndarray]
    resampled: dict[str, np.ndarray]
    unavailable: dict[str, str]

    def interval(self, metric: str) -> tuple[float, float]:
        return interval(with_seed_noise(self.values[metric], self.resampled[metric]))

    def minus(self, other: "Result", metric: str) -> Difference:
        """The one run of a method that others continue is set against each seed of the other."""
        mine, theirs = ((result.values[metric], result.resampled[metric]) for result in (self, other))
        return paired_difference(*mine, *theirs)


def pooled_result(by_domain: Sequence[tuple[Sequence[dict[str, str]], Manifest]], metric: str) -> Result:
    """One method's mean score over several domains' clips, given for each domain its seeds' captions and its clips.

    A clip that is in two domains counts in both, and is resampled as one.
    """
    places = {name: place for place, name in enumerate(sorted({clip.name for _, clips in by_domain for clip in clips}))}
    seeds = max(len(captions) for captions, _ in by_domain)
    sums, counts = np.zeros((seeds, len(places))), np.zeros(len(places))
    for captions, clips in by_domain:
        columns, references = [places[clip.name] for clip in clips], [clip.captions for clip in clips]
        scores = (score_captions([of_seed[clip.name] for clip in clips], references, metric) for of_seed in captions)
        sums[:, columns] += np.array([each.per_clip[metric] for each in scores])
        counts[columns] += 1
    sources = {clip.name: clip.source for _, clips in by_domain for clip in clips}
    weights = _weights([sources[name] for name in places])
    return Result({metric: sums.sum(1) / counts.sum()}, {metric: sums @ weights.T / (weights @ counts)}, {})


def read_test_captions(trials: Sequence[Trial], test: Manifest) -> tuple[list[list[dict[str, str]]], Manifest]:
    """For each trial and seed the captions by clip name, and the clips that have them, which must be the same."""
    optional = test.where(lambda _: False)
    captions = [
        [read_candidates(run.path / TEST_CAPTIONS, test, optional) for run in trial.runs.values()] for trial in trials
    ]
    names = captions[0][0].keys()
    for trial, of_seeds in zip(trials, captions, strict=True):
        if any(each.keys() != names for each in of_seeds):
            raise InputError(f"{trial.method} was tested on other clips than {trials[0].method}. Choose another `out`.")
    return captions, test.where(lambda clip: clip.name in names)


def result_of(captions: Sequence[dict[str, str]], clips: Manifest, metrics: str) -> Result:
    """`captions` has each seed's, by clip name."""
    references, weights = [clip.captions for clip in clips], _weights([clip.source for clip in clips])
    scores = [score_captions([of_seed[clip.name] for clip in clips], references, metrics) for of_seed in captions]
    resampled = [each.resampled(weights) for each in scores]
    unavailable = {name: reason for each in scores for name, reason in each.unavailable.items()}
    names = [name for name in scores[0].corpus if name not in unavailable]
    return Result(
        {name: np.array([each.corpus[name] for each in scores]) for name in names},
        {name: np.array([each[name] for each in resampled]) for name in names if name in resampled[0]},
        unavailable,
    )


def _weights(sources: Sequence[str]) -> np.ndarray:
    """How often each clip is drawn, (resamples, clips). Those of one source are drawn together."""
    places = {source: place for place, source in enumerate(dict.fromkeys(sources))}
    return resample_weights(len(places))[:, [places[source] for source in sources]].astype(float)
