"""The histogram in plain torch operations, for any device: one `linear`, then pooling as a small matmul."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from histlayer import cpu_projection
from histlayer.binning import BINNINGS


def without_autocast(x: Tensor) -> AbstractContextManager:
    """Casting `x` would cost more than the whole layer, and the bins need fp32."""
    kind = x.device.type
    return nullcontext() if kind == "meta" else torch.autocast(kind, enabled=False)


def token_mask(lengths: Tensor, tokens: int) -> Tensor:
    """Which tokens are not padding, (batch, tokens)."""
    return torch.arange(tokens, device=lengths.device) < lengths[:, None]


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def project(x: Tensor, projection: Tensor) -> Tensor:
    """(..., D) -> (..., bins), in at least fp32."""
    linear = cpu_projection.project if cpu_projection.applies(x) else torch.nn.functional.linear
    return at_least_fp32(linear(x, projection.to(x.dtype)))


def memberships(x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor, eps: float, binning: str) -> Tensor:
    """Each token's share in each bin: (..., D) -> (..., bins), in at least fp32."""
    projected = project(x, projection)
    response = BINNINGS[binning].response((projected + centers.to(projected.dtype)) * widths.to(projected.dtype))
    return response / (response.sum(-1, keepdim=True) + eps)


def pool(values: Tensor, windows: int, lengths: Tensor | None) -> Tensor:
    """`adaptive_avg_pool1d` over each item's own length: (batch, N, C) -> (batch, windows, C).

    As a matmul it is faster than torch's own, and its gradient repeats on a GPU.
    """
    items, tokens = values.shape[:2]
    length = tokens if lengths is None else lengths[:, None, None]
    window = torch.arange(windows, device=values.device)[:, None]
    # Rounding outward makes neighbours overlap, so no window is empty when windows > tokens.
    first, end = window * length // windows, ((window + 1) * length + windows - 1) // windows
    token = torch.arange(tokens, device=values.device)
    means = ((token >= first) & (token < end)).to(values.dtype) / (end - first).clamp(min=1)
    return torch.bmm(means.expand(items, -1, -1), values)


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
        y = pool(memberships(x, projection, centers, widths, eps, binning), windows, lengths).flatten(1)
        if lengths is not None:
            # Lengths on a GPU cannot be checked without waiting for it, so an impossible one shows in the result.
            y = torch.where(((lengths >= 0) & (lengths <= tokens))[:, None], y, torch.nan)
        return y.to(x.dtype)
