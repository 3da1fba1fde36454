"""Random changes to a batch's embeddings, (clips, positions, width). The captions stay as they are."""

import torch
from torch import Tensor


def mixed(embeddings: Tensor, audio_mask: Tensor, alpha: float) -> Tensor:
    """Each clip with less than half of the previous one, wherever that one is `audio_mask`."""
    share = torch.distributions.Beta(alpha, alpha).sample((len(embeddings), 1, 1))
    share = torch.minimum(share, 1 - share) * audio_mask.roll(1, 0)[..., None]
    return embeddings.lerp(embeddings.roll(1, 0), share)


def masked(embeddings: Tensor, audio_mask: Tensor, share: float, fill: Tensor) -> Tensor:
    """With `fill`, (width,), at a `share` of each clip's positions and features. No clip loses all its positions."""
    clips, positions, width = embeddings.shape
    hidden = torch.rand(clips, positions) < share
    hidden &= (audio_mask & ~hidden).any(1, keepdim=True)
    return torch.where(hidden[..., None] | (torch.rand(clips, 1, width) < share), fill, embeddings)
