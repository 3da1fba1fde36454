"""From each block's tokens to one vector per item. A new pooling is a function, and a line in `POOLINGS`."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

# Keeps the gradient finite where a feature is the same in every token.
_SMALLEST_VARIANCE = 1e-12


def _deviation(tokens: Tensor) -> Tensor:
    # Several times as fast on a CPU as torch.std, which does not vectorise across tokens.
    return ((tokens - tokens.mean(dim=1, keepdim=True)).square().mean(dim=1) + _SMALLEST_VARIANCE).sqrt()


# (batch, tokens, width) -> (batch, width)
POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda tokens: tokens.mean(dim=1),
    "deviation": _deviation,
    "maximum": lambda tokens: tokens.amax(dim=1),
}


def pooled(blocks: Iterable[Tensor], poolings: Sequence[str] = ("mean", "deviation")) -> Tensor:
    """Tokens (batch, tokens, width) of each block -> float32 (batch, features): block by block, pooling by pooling."""
    return torch.cat([POOLINGS[name](tokens.float()) for tokens in blocks for name in poolings], dim=1)
