"""Each band's ranks as a front end: whatever the site or the recorder, every band gets one distribution."""

from itertools import pairwise
from statistics import NormalDist

import torch
from torch import Tensor

# The normal scores between which a band's values are mapped linearly. Unlike exact ranks, that is steady under ties.
_SCORES = (-3, -2.25, -1.5, -0.75, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5)
_SCALE = 0.2
# In the features' unit. A band that holds nothing stays flat, instead of having its rounding errors magnified.
_SMALLEST_GAP = 0.005


def ranked(features: Tensor) -> Tensor:
    """(chunks, bands, frames) -> the normal scores of each band's ranks over all the chunks."""
    values = features.transpose(0, 1).flatten(1)
    places = [round((values.shape[1] - 1) * NormalDist().cdf(score)) for score in _SCORES]
    quantiles = values.sort(dim=1).values[:, places, None]
    scores = torch.zeros_like(features)
    for index, (low, high) in enumerate(pairwise(_SCORES)):
        gap = (quantiles[:, index + 1] - quantiles[:, index]).clamp(min=_SMALLEST_GAP)
        # Outwards from the median, on either side.
        start, limits = (index, (0, 1)) if low >= 0 else (index + 1, (-1, 0))
        scores = scores + _SCALE * (high - low) * ((features - quantiles[:, start]) / gap).clamp(*limits)
    return scores
