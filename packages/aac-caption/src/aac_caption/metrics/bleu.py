"""BLEU-1 to 4 (Papineni et al., 2002), with the closest reference length and pycocoevalcap's smoothing."""

from functools import partial

import numpy as np

from aac_caption.metrics.metric import Captions, Measurement, Metric
from aac_caption.metrics.ngrams import ORDERS, Ngrams, Order

# Added above and below each fraction. Published per-clip scores depend on their exact values.
_ABOVE, _BELOW = 1e-15, 1e-9


def bleu(captions: Captions, *, order: int) -> Measurement:
    ngrams = captions.ngrams
    lengths = ngrams.candidate_lengths
    matched = [_clipped_matches(of_order, len(lengths)) for of_order in ngrams.orders[:order]]
    proposed = [np.maximum(lengths - offset, 0) for offset in range(order)]
    return Measurement.pooled(np.column_stack([lengths, _closest_lengths(ngrams), *matched, *proposed]), _from_counts)


def _clipped_matches(order: Order, clips: int) -> np.ndarray:
    most = np.zeros_like(order.candidates.count)
    np.maximum.at(most, order.in_candidates, order.references.count[order.in_references])
    return np.bincount(order.candidates.caption, np.minimum(most, order.candidates.count), minlength=clips)


def _closest_lengths(ngrams: Ngrams) -> np.ndarray:
    excess = ngrams.reference_lengths - ngrams.candidate_lengths[ngrams.clip_of]
    # Of two that are equally close, the shorter wins.
    rank = 2 * np.abs(excess) + (excess > 0)
    best = np.minimum.reduceat(rank, np.flatnonzero(np.diff(ngrams.clip_of, prepend=-1)))
    return ngrams.candidate_lengths + np.where(best % 2, best // 2, -(best // 2))


def _from_counts(counts: np.ndarray) -> np.ndarray:
    matched, proposed = np.split(counts[:, 2:], 2, axis=1)
    precision = np.prod((matched + _ABOVE) / (proposed + _BELOW), axis=1) ** (1 / matched.shape[1])
    shortness = (counts[:, 1] + _BELOW) / (counts[:, 0] + _ABOVE)
    return precision * np.exp(np.minimum(1 - shortness, 0))


METRICS = [Metric(f"bleu_{order}", partial(bleu, order=order)) for order in range(1, ORDERS + 1)]
