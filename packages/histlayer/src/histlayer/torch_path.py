"""The histogram in plain torch operations, for any device: one `linear`, then pooling as a small matmul."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from histlayer.binning import BINNINGS


def without_autocast(x: Tensor) -> AbstractContextManager:
    """Casting `x` would cost more than the whole layer, and the bins need fp32."""
    kind = x.device.type
    return nullcontext() if kind == "meta" else torch.autocast(kind, enabled=False)


def token_mask(lengths: Tensor, tokens: int) -> Tensor:
    """Which tokens are not padding, (batch, tokens)."""
    return torch.arange(tokens, device=lengths.device) < lengths[:, None]


def project(x: Tensor, projection: Tensor) -> Tensor:
    """(batch, N, D) -> (batch, N, bins), in at least fp32."""
    return torch.nn.functional.linear(x, projection.to(x.dtype)).to(torch.promote_types(x.dtype, torch.float32))


def memberships(x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor, eps: float, binning: str) -> Tensor:
    """Each token's share in each bin: (batch, N, D) -> (batch, N, bins), in at least fp32."""
    projected = project(x, projection)
    response = BINNINGS[binning].response((projected + centers.to(projected.dtype)) * widths.to(projected.dtype))
    return response / (response.sum(-1, keepdim=True) + eps)


def pooling_matrix(tokens: int, windows: int, lengths: Tensor | None, like: Tensor) -> Tensor:
    """The means of `adaptive_avg_pool1d` as a matrix: (windows, tokens), or (batch, windows, tokens) with `lengths`."""
    length = tokens if lengths is None else lengths[:, None, None]
    window = torch.arange(windows, device=like.device)[:, None]
    # Rounding outward makes neighbours overlap, so no window is empty when windows > tokens.
    first, end = window * length // windows, ((window + 1) * length + windows - 1) // windows
    token = torch.arange(tokens, device=like.device)
    return ((token >= first) & (token < end)).to(like.dtype) / (end - first).clamp(min=1)


def histogram(
    x: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    windows: int,
    eps: float,
    lengths: Tensor | None,
    binning: str,
) -> Tensor:
    """(batch, N, D) -> (batch, windows * bins)."""
    tokens = x.shape[1]
    with without_autocast(x):
        if lengths is not None:
            # A zero weight is not enough: padding may hold NaN.
            x = torch.where(token_mask(lengths, tokens)[..., None], x, 0)
        shares = memberships(x, projection, centers, widths, eps, binning)
        pooling = pooling_matrix(tokens, windows, lengths, shares).expand(x.shape[0], -1, -1)
        return torch.bmm(pooling, shares).flatten(1).to(x.dtype)
