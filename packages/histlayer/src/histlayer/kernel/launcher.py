"""Grids, buffers and arguments for the four kernels of histogram.cu."""

import torch
from torch import Tensor

from histlayer.kernel.program import MAX_BINS, SUMMING_THREADS, TILE, Program

POOLING_STEPS = 8  # tokens that one thread of pool_bins takes in turn, until a whole block shares the window


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def aligned(values: Tensor) -> Tensor:
    """`values` itself if each of its rows is dense and starts on a multiple of 16 bytes, or else a copy."""
    *outer_strides, stride = values.stride()
    per_load = 16 // values.element_size()
    if stride == 1 and values.data_ptr() % 16 == 0 and not any(outer % per_load for outer in outer_strides):
        return values
    return values.clone(memory_format=torch.contiguous_format)


def tile_blocks(x: Tensor, resident: int) -> int:
    """The fewest blocks that finish in as few rounds as a full GPU would: each pays to load and store weights."""
    tiles = x.shape[0] * divide_up(x.shape[1], TILE)
    return divide_up(tiles, divide_up(tiles, resident))


def total_count(projection: Tensor, with_projection: bool) -> int:
    """How many numbers `backward` packs the parameters' gradients into."""
    return 2 * MAX_BINS + (projection.numel() if with_projection else 0)


def unpack_totals(totals: Tensor, projection: Tensor, with_projection: bool) -> tuple[Tensor | None, Tensor, Tensor]:
    """The gradients of projection (bins, D), centers (bins,) and widths (bins,)."""
    bins = projection.shape[0]
    grad_projection = totals[2 * MAX_BINS :].view(projection.shape) if with_projection else None
    return grad_projection, totals[:bins], totals[MAX_BINS : MAX_BINS + bins]


def forward(
    compiled: Program,
    x: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    lengths: Tensor | None,
    windows: int,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """The histograms (batch, windows * bins), and the fp32 projections (batch, N, bins) that `backward` needs."""
    (items, tokens, features), bins = x.shape, projection.shape[0]
    x, projection = aligned(x), aligned(projection.contiguous())
    lengths = None if lengths is None else lengths.contiguous()
    projected = x.new_empty((items, tokens, bins), dtype=torch.float32)
    blocks = tile_blocks(x, compiled.resident_blocks["project_tokens"])
    sizes = (items, tokens, features, bins, x.stride(0), x.stride(1))
    compiled.launch("project_tokens", blocks, compiled.threads, x, projection, lengths, projected, *sizes)

    y = x.new_empty((items, windows * bins))
    longest_window, half_warps = divide_up(tokens, windows) + 1, SUMMING_THREADS // MAX_BINS
    team = min(half_warps, 1 << (divide_up(longest_window, POOLING_STEPS) - 1).bit_length())
    blocks = divide_up(items * windows, half_warps // team)
    tensors = (projected, centers.contiguous(), widths.contiguous(), lengths, y)
    sizes = (items, tokens, bins, windows, team, divide_up(longest_window, team))
    compiled.launch("pool_bins", blocks, SUMMING_THREADS, *tensors, *sizes, float(eps))
    return y, projected


def backward(
    compiled: Program,
    grad_y: Tensor,
    x: Tensor | None,
    projected: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    lengths: Tensor | None,
    eps: float,
    for_x: bool,
    for_parameters: bool,
) -> tuple[Tensor, Tensor]:
    """The gradient of x (batch, N, D) and those of the parameters, for `unpack_totals`; each is empty unless asked for.

    Leave `x` out when the projection needs no gradient: nothing else reads it.
    """
    (items, tokens, bins), features = projected.shape, projection.shape[1]
    x = None if x is None else aligned(x)
    lengths = None if lengths is None else lengths.contiguous()
    blocks = tile_blocks(projected, compiled.resident_blocks["backpropagate"])
    columns = total_count(projection, x is not None) if for_parameters else 0
    grad_x = grad_y.new_empty((items, tokens, features) if for_x else 0)
    block_sums = projected.new_empty((blocks, columns)) if for_parameters else None
    parameters = (aligned(projection.contiguous()), centers.contiguous(), widths.contiguous())
    tensors = (grad_y, x, projected.contiguous(), *parameters, lengths, grad_x if for_x else None, block_sums)
    sizes = (items, tokens, features, bins, grad_y.shape[1] // bins)
    strides = (*((0, 0) if x is None else x.stride()[:2]), *grad_y.stride())
    compiled.launch("backpropagate", blocks, compiled.threads, *tensors, *sizes, *strides, float(eps))

    totals = projection.new_empty(columns)
    if for_parameters:
        compiled.launch("sum_blocks", divide_up(columns, 32), SUMMING_THREADS, block_sums, totals, blocks, columns)
    return grad_x, totals
