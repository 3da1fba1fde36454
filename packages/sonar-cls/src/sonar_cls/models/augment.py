"""SpecAugment and mixup, on batches."""

import torch
from torch import Tensor

from sonar_cls.settings import Augmentation

_MASKS = 2


def masked(features: Tensor, augment: Augmentation) -> Tensor:
    """Normalised (batch, bands, frames) under SpecAugment's masks."""
    for dim, widest in ((1, augment.band_mask), (2, augment.time_mask)):
        if widest:
            features = _masked_along(features, widest, dim)
    return features


def _masked_along(features: Tensor, widest: int, dim: int) -> Tensor:
    """Two stretches along `dim` of each item are set to zero, the mean."""
    size, device = features.shape[dim], features.device
    # A mask never takes more than half of a short clip, so something is left to learn from.
    widths = torch.randint(min(widest, size // (2 * _MASKS)) + 1, (len(features), _MASKS, 1), device=device)
    starts = (torch.rand(widths.shape, device=device) * (size - widths + 1)).long()
    positions = torch.arange(size, device=device)
    hidden = ((positions >= starts) & (positions < starts + widths)).any(dim=1)
    return features.masked_fill(hidden.unsqueeze(3 - dim), 0.0)


def mixed(features: Tensor, targets: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each item blended with its neighbour in the shuffled batch, keeping `shares` (batch,) of itself."""
    return (
        torch.lerp(features.roll(1, 0), features, shares.view(-1, *[1] * (features.ndim - 1))),
        torch.lerp(targets.roll(1, 0), targets, shares[:, None]),
    )
