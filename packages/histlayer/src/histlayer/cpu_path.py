"""The torch path's shortcut for a large fp32 batch on a CPU, in eager mode.

Between the products, the time goes on fresh temporaries and on a pooling matrix that is nearly all zeros. So the
gradient is written out, to work in place, and windows are summed as runs of rows.
"""

from typing import Any

import torch
from torch import Tensor

from histlayer import cpu_projection, torch_path
from histlayer.binning import BINNINGS

SMALLEST_BYTES = 4 << 20  # malloc recycles smaller blocks well enough
LONGEST_FP32_RUN = 1024  # rows are added one by one, so the rounding of a longer run could pass 1e-4


def applies(x: Tensor) -> bool:
    on_cpu = x.device.type == "cpu" and x.dtype == torch.float32
    return on_cpu and cpu_projection.is_ordinary(x) and x.nbytes >= SMALLEST_BYTES and x.is_contiguous()


def run_sums(values: Tensor, first: Tensor, sizes: Tensor) -> Tensor:
    """The sums of `sizes` rows from row `first`, each (batch or 1, runs): (batch, rows, C) -> (batch, runs, C)."""
    items, rows, channels = values.shape
    table = values.reshape(-1, channels).to(torch.float64 if sizes.max() > LONGEST_FP32_RUN else values.dtype)
    first = (first + rows * torch.arange(items, device="cpu")[:, None]).flatten()
    sizes = sizes.expand(items, -1).flatten()
    starts = sizes.cumsum(0) - sizes
    members = (first - starts).repeat_interleave(sizes)
    members += torch.arange(len(members), device="cpu")
    sums = torch.nn.functional.embedding_bag(members, table.contiguous(), starts, mode="sum")
    return sums.view(items, -1, channels).to(values.dtype)


class PooledShares(torch.autograd.Function):
    """Projections (batch, N, bins) -> histograms (batch, windows, bins)."""

    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,
        centers: Tensor,
        widths: Tensor,
        lengths: Tensor | None,
        windows: int,
        eps: float,
        binning: str,
    ) -> Tensor:
        length = torch.tensor([[projected.shape[1]]], device="cpu") if lengths is None else lengths[:, None]
        first, end = torch_path.window_bounds(torch.arange(windows, device="cpu"), length, windows)
        counts = (end - first).clamp(min=1)[..., None].float()
        z = (projected + centers).mul_(widths)
        response = BINNINGS[binning].response(z)
        total = response.sum(-1, keepdim=True).add_(eps)
        ctx.save_for_backward(projected, centers, widths, lengths, length, counts, response, total)
        ctx.windows, ctx.eps, ctx.binning = windows, eps, binning
        return run_sums(torch.div(response, total, out=z), first, end - first) / counts

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        projected, centers, widths, lengths, length, counts, response, total = ctx.saved_tensors
        if not cpu_projection.is_final(grad_y):

            def plainly(projected: Tensor, centers: Tensor, widths: Tensor) -> Tensor:
                shares = torch_path.memberships(projected, centers, widths, ctx.eps, ctx.binning)
                return torch_path.pool(shares, ctx.windows, lengths)

            found = torch_path.gradients(plainly, (projected, centers, widths), ctx.needs_input_grad[:3], grad_y)
            return *found, *[None] * 4

        # The windows that hold a token follow the same rule as the tokens of a window, with the two counts exchanged.
        token = torch.arange(projected.shape[1], device="cpu")
        first, end = torch_path.window_bounds(token, ctx.windows, length.clamp(min=1))
        grad = run_sums(grad_y / counts, first, (end - first) * (token < length))  # of the shares
        scratch = grad * response
        grad.sub_(scratch.sum(-1, keepdim=True).div_(total)).div_(total)  # of the responses
        z = torch.add(projected, centers, out=scratch).mul_(widths)
        grad.mul_(BINNINGS[ctx.binning].slope(z, response))  # of z
        grad_widths = torch.add(projected, centers, out=scratch).mul_(grad).sum((0, 1))
        grad.mul_(widths)  # of the projections
        return grad, grad.sum((0, 1)), grad_widths, *[None] * 4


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
    """(batch, N, D) -> (batch, windows * bins), for `lengths` that have been checked."""
    items, tokens, features = x.shape
    padding = None if lengths is None else (~torch_path.token_mask(lengths, tokens)).flatten().nonzero()[:, 0]
    with torch_path.without_autocast(x):
        projected = cpu_projection.Projection.apply(x.view(-1, features), projection.float(), padding)
        inputs = (projected.view(items, tokens, -1), centers.float(), widths.float(), lengths)
        return PooledShares.apply(*inputs, windows, eps, binning).flatten(1)
