"""ROUGE-L (Lin, 2004), from the best precision and the best recall over the references, as in pycocoevalcap."""

import numpy as np

from aac_caption.metrics.metric import Captions, Measurement, Metric

_BETA = 1.2


def rouge_l(captions: Captions) -> Measurement:
    return Measurement.mean(np.fromiter(map(_of_clip, captions.candidate_words, captions.reference_words), float))


def _of_clip(candidate: list[str], references: list[list[str]]) -> float:
    positions: dict[str, int] = {}
    for position, word in enumerate(candidate):
        positions[word] = positions.get(word, 0) | 1 << position
    common = [_longest_common(positions, len(candidate), reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(candidate)
    recall = max(length / len(reference) for length, reference in zip(common, references, strict=True))
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def _longest_common(positions: dict[str, int], length: int, reference: list[str]) -> int:
    """The length of the longest common subsequence, with a row of its table in one integer (Hyyrö, 2004)."""
    row = ones = (1 << length) - 1
    for mask in filter(None, map(positions.get, reference)):
        matches = row & mask
        row = (row + matches) | (row - matches)
    return length - (row & ones).bit_count()


METRICS = [Metric("rouge_l", rouge_l)]
