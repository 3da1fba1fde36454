"""`linear` for a large fp32 batch on a CPU, where it is nearly all of the layer's time.

The arithmetic is the small part: with so few bins, most of `linear`'s backward goes on the page faults of a fresh
gradient, and BLAS is slow on so narrow a product.
"""

import ctypes
import weakref
from collections import deque
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

GROUP_ROWS = 64  # BLAS clears its output before adding to it; this much stays in cache in between

spare: deque[Tensor] = deque(maxlen=1)  # the memory of the last gradient to be freed


def is_ordinary(tensor: Tensor) -> bool:
    """Whether this is real memory that no compiler, tracer or transform is watching."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or forward_ad._current_level >= 0
        or type(tensor) is not Tensor
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or not torch._C._has_storage(tensor)
    )


def is_final(grad: Tensor) -> bool:
    """Whether a backward pass is wanted only for its values, so that it may work in place."""
    return is_ordinary(grad) and not torch.is_grad_enabled()


def recycled(count: int) -> Tensor:
    """`count` uninitialised floats, in pages that an earlier gradient has already faulted in if there are any."""
    try:
        block = spare.pop()  # atomic, so no two threads get the same one
    except IndexError:
        block = None
    if block is None or not count <= len(block) <= 2 * count:
        block = torch.empty(count, dtype=torch.float32, device="cpu")
    # The result's storage holds the only reference to the loan, so the block comes back when its last view has gone.
    loan = (ctypes.c_float * count).from_address(block.data_ptr())
    weakref.finalize(loan, spare.append, block).atexit = False
    return torch.frombuffer(loan, dtype=torch.float32)


def uses_onednn() -> bool:
    mkldnn = torch.backends.mkldnn
    return bool(mkldnn.is_available() and mkldnn.enabled) and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def as_images(rows: Tensor, height: int) -> Tensor:
    """Contiguous rows as channels-last images one pixel wide, which oneDNN reads in place."""
    return rows.view(-1, height, 1, rows.shape[1]).permute(0, 3, 1, 2)


def projected(x: Tensor, projection: Tensor) -> Tensor:
    """(rows, D) . (bins, D) transposed"""
    if not uses_onednn():
        return x @ projection.T
    filters = projection.contiguous()[..., None, None]
    image = torch.mkldnn_convolution(as_images(x, len(x)), filters, None, (0, 0), (1, 1), (1, 1), 1)
    return image[0, :, :, 0].T.contiguous()


def input_gradient(grad: Tensor, projection: Tensor) -> Tensor:
    """(rows, bins) . (bins, D)"""
    (rows, bins), features = grad.shape, projection.shape[1]
    result = recycled(rows * features).view(rows, features)
    groups, grouped = rows // GROUP_ROWS, rows - rows % GROUP_ROWS
    head = result[:grouped].view(groups, GROUP_ROWS, features)
    torch.bmm(grad[:grouped].reshape(groups, GROUP_ROWS, bins), projection.expand(groups, -1, -1), out=head)
    torch.mm(grad[grouped:], projection, out=result[grouped:])
    return result


def projection_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """(rows, bins) transposed . (rows, D)"""
    grouped = len(x) - len(x) % GROUP_ROWS
    if not (grouped and uses_onednn()):
        return grad.T @ x
    # As one tall image it takes twice as long.
    grad_images, images = (as_images(rows[:grouped].contiguous(), GROUP_ROWS) for rows in (grad, x))
    filters = x.new_empty((grad.shape[1], x.shape[1], 1, 1))
    head = torch.ops.aten.convolution_backward(
        grad_images, images, filters, None, (1, 1), (0, 0), (1, 1), False, (0, 0), 1, (False, True, False)
    )[1]
    return torch.addmm(head.flatten(1), grad[grouped:].T, x[grouped:])


def cleared(rows: Tensor, padding: Tensor | None) -> Tensor:
    return rows if padding is None else rows.index_fill(0, padding, 0)


class Projection(torch.autograd.Function):
    """(rows, D) and (bins, D) -> (rows, bins). The rows listed in `padding` count as zeros, with no copy of x."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, projection: Tensor, padding: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, projection, padding)
        return cleared(projected(x, projection), padding)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, projection, padding = ctx.saved_tensors
        for_x, for_projection, _ = ctx.needs_input_grad
        grad = cleared(grad, padding)
        with torch.autocast("cpu", enabled=False):
            if not is_final(grad):
                grad_projection = grad.T @ cleared(x, padding) if for_projection else None
                return grad @ projection if for_x else None, grad_projection, None
            grad_projection = projection_gradient(grad, x) if for_projection else None
            if grad_projection is not None and padding is not None and not grad_projection.isfinite().all():
                # A zero gradient hides any padding but NaN and infinity.
                grad_projection = projection_gradient(grad, cleared(x, padding))
            return input_gradient(grad, projection) if for_x else None, grad_projection, None
