"""Weighing a clip's captions by how well each agrees with the others.

CIDEr-D rewards what most describers would say, so this trains towards it, and yet on people's own sentences alone.
"""

from collections.abc import Sequence

import numpy as np

from aac_caption.metrics.scoring import score_captions
from aac_caption.model.tokenizer import clean_caption

# So that a caption which shares nothing with the others still counts a little.
_LEAST_AGREEMENT = 0.02


def consensus_weights(clips: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """For each clip a weight for each of its captions, with a mean of 1: its CIDEr-D against the clip's others."""
    weights = [np.ones(len(captions)) for captions in clips]
    several = {index: list(map(clean_caption, captions)) for index, captions in enumerate(clips) if len(captions) > 1}
    if not several:
        return weights
    candidates = [caption for captions in several.values() for caption in captions]
    others = [captions[:i] + captions[i + 1 :] for captions in several.values() for i in range(len(captions))]
    agreement = iter(score_captions(candidates, others, "cider_d").per_clip["cider_d"] + _LEAST_AGREEMENT)
    for index, captions in several.items():
        own = np.fromiter(agreement, float, len(captions))
        weights[index] = own / own.mean()
    return weights
