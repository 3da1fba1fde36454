"""The histogram in plain torch operations, for any device: one `linear`, then pooling as a small matmul."""

from collections.abc import Callable, Sequence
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


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def project(x: Tensor, projection: Tensor) -> Tensor:
    """(..., D) -> (..., bins), in at least fp32."""
    return at_least_fp32(torch.nn.functional.linear(x, projection.to(x.dtype)))


def memberships(projected: Tensor, centers: Tensor, widths: Tensor, eps: float, binning: str) -> Tensor:
    """Each token's share in each bin, from its projections (..., bins)."""
    response = BINNINGS[binning].response((projected + centers.to(projected.dtype)) * widths.to(projected.dtype))
    return response / (response.sum(-1, keepdim=True) + eps)


def window_bounds(index: Tensor, tokens: Tensor | int, windows: Tensor | int) -> tuple[Tensor, Tensor]:
    """First and one-past-last token of the windows in `index`."""
    # Rounding outward makes neighbours overlap, so no window is empty when windows > tokens.
    return index * tokens // windows, ((index + 1) * tokens + windows - 1) // windows


def pool(values: Tensor, windows: int, lengths: Tensor | None) -> Tensor:
    """`adaptive_avg_pool1d` over each item's own length: (batch, N, C) -> (batch, windows, C).

    As a matmul it is faster than torch's own, and its gradient repeats on a GPU.
    """
    items, tokens = values.shape[:2]
    length = tokens if lengths is None else lengths[:, None, None]
    first, end = window_bounds(torch.arange(windows, device=values.device)[:, None], length, windows)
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
        y = pool(memberships(project(x, projection), centers, widths, eps, binning), windows, lengths).flatten(1)
        if lengths is not None:
            # Lengths on a GPU cannot be checked without waiting for it, so an impossible one shows in the result.
            y = torch.where(((lengths >= 0) & (lengths <= tokens))[:, None], y, torch.nan)
        return y.to(x.dtype)


def gradients(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], needed: Sequence[bool], grad: Tensor
) -> list[Tensor | None]:
    """Autograd's gradients of `function`, for a written-out backward that is asked for more than values."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), without_autocast(grad):
        # Views keep the inputs apart when one of them was computed from another.
        views = [tensor.view_as(tensor) for tensor in inputs]
        wanted = [view for view, need in zip(views, needed, strict=True) if need]
        found = iter(torch.autograd.grad(function(*views), wanted, grad, create_graph=create_graph))
    return [next(found) if need else None for need in needed]
