"""From the attention masks that models pass around to the lengths that a histogram takes."""

from typing import Any

import torch
from torch import Tensor

from petl_methods.errors import TuningError

# Additive masks bar a token with anything from -1e4 to -inf.
_BARRED_BELOW = -1e3


def allowed(mask: Tensor) -> Tensor:
    """True where a boolean or additive mask lets a query see a key."""
    return mask > _BARRED_BELOW if mask.is_floating_point() else mask != 0


def is_causal(mask: Tensor) -> bool:
    """Whether a mask (..., tokens, tokens) hides later tokens, whichever of its values hides."""
    return any(not sees.triu(1).any() and sees[..., 1:, 1:].any() for sees in (allowed(mask), ~allowed(mask)))


def real_tokens(mask: Any, marks_padding: bool) -> Tensor:
    """True where a token is not padding, (batch, tokens), from a mask of shape (batch, ..., tokens)."""
    if not isinstance(mask, Tensor):
        raise TuningError(
            f"padding cannot be read from a {type(mask).__name__}. Load the model with attn_implementation='sdpa'."
        )
    if mask.is_floating_point() and (mask.ndim > 2 or marks_padding):
        seen = allowed(mask) if mask.ndim > 2 else (mask == 0)
    else:
        seen = (mask == 0) if marks_padding else (mask != 0)
    return seen.flatten(1, -2).any(1) if seen.ndim > 2 else seen


def padding_last(x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """`x` (batch, tokens, width) with each item's real tokens first, in order, and their number (batch,)."""
    real = real.expand(x.shape[:2])
    # Sorting every time costs less than asking the device whether the padding is already last.
    # The keys are distinct because ONNX has no stable sort.
    order = (torch.arange(x.shape[1], device=x.device) + x.shape[1] * (~real).long()).argsort(dim=1)
    return x.gather(1, order[..., None].expand_as(x)), real.sum(1)
