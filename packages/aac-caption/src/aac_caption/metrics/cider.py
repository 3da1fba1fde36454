"""CIDEr-D (Vedantam et al., 2015): clipped TF-IDF cosine over n-grams, with a penalty on differing lengths."""

import numpy as np

from aac_caption.metrics.metric import Captions, Measurement, Metric, MetricUnavailableError
from aac_caption.metrics.ngrams import Ngrams, Order

_LENGTH_SIGMA = 6.0


def cider_d(captions: Captions) -> Measurement:
    if len(captions.ngrams.candidate_lengths) < 2:
        raise MetricUnavailableError(
            "CIDEr-D weighs each n-gram by how few clips have it, so it is always 0 for one clip. "
            "Score the whole set together, and read that clip's own score."
        )
    return Measurement.mean(overlap(captions.ngrams, by_rarity=True))


def overlap(ngrams: Ngrams, *, by_rarity: bool) -> np.ndarray:
    """Each clip's CIDEr-D, from 0 to 10. Without the weights for rarity, it does not depend on the other clips."""
    clips, clip_of = len(ngrams.candidate_lengths), ngrams.clip_of
    similarity = np.mean([_cosines(order, clips, clip_of, by_rarity) for order in ngrams.orders], axis=0)
    # The reference implementation measures length in bigrams, which differs for an empty caption.
    excess = np.maximum(ngrams.reference_lengths, 1) - np.maximum(ngrams.candidate_lengths, 1)[clip_of]
    similarity *= np.exp(-(excess**2) / (2 * _LENGTH_SIGMA**2))
    return 10 * np.bincount(clip_of, similarity) / np.bincount(clip_of)


def _rarity(order: Order, clips: int, clip_of: np.ndarray) -> np.ndarray:
    pairs = np.sort(clip_of[order.references.caption] * order.distinct + order.references.ngram)
    clips_with = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % order.distinct, minlength=order.distinct)
    return np.log(clips / np.maximum(clips_with, 1))


def _cosines(order: Order, clips: int, clip_of: np.ndarray, by_rarity: bool) -> np.ndarray:
    """Between each reference and its clip's candidate, (references,)."""
    candidates, references = order.candidates, order.references
    rarity = _rarity(order, clips, clip_of) if by_rarity else np.ones(order.distinct)
    candidate = candidates.count * rarity[candidates.ngram]
    reference = references.count * rarity[references.ngram]

    shared = reference[order.in_references]
    clipped = np.minimum(candidate[order.in_candidates], shared) * shared
    products = np.bincount(references.caption[order.in_references], clipped, minlength=len(clip_of))
    norms = np.sqrt(
        np.bincount(candidates.caption, candidate**2, minlength=clips)[clip_of]
        * np.bincount(references.caption, reference**2, minlength=len(clip_of))
    )
    return products / np.where(norms > 0, norms, 1)


METRICS = [Metric("cider_d", cider_d)]
