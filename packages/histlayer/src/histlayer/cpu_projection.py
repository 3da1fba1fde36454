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

SMALLEST_BYTES = 4 << 20  # malloc recycles smaller blocks well enough
GROUP_ROWS = 256  # BLAS clears its output before adding to it; this much stays in cache in between

spare: deque[Tensor] = deque(maxlen=1)  # the memory of the last gradient to be freed


def is_ordinary(tensor: Tensor) -> bool:
    """Whether this is real memory that no compiler, tracer or transform is watching."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or type(tensor) is not Tensor
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or not torch._C._has_storage(tensor)
    )


def applies(x: Tensor) -> bool:
    on_cpu = x.device.type == "cpu" and x.dtype == torch.float32
    return on_cpu and is_ordinary(x) and x.nbytes >= SMALLEST_BYTES and x.is_contiguous()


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


def input_gradient(grad: Tensor, projection: Tensor) -> Tensor:
    """(rows, bins) . (bins, D)"""
    (rows, bins), features = grad.shape, projection.shape[1]
    result = recycled(rows * features).view(rows, features)
    groups, grouped = rows // GROUP_ROWS, rows - rows % GROUP_ROWS
    head = result[:grouped].view(groups, GROUP_ROWS, features)
    torch.bmm(grad[:grouped].reshape(groups, GROUP_ROWS, bins), projection.expand(groups, -1, -1), out=head)
    torch.mm(grad[grouped:], projection, out=result[grouped:])
    return result


class Projection(torch.autograd.Function):
    """(rows, D) and (bins, D) -> (rows, bins)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, projection: Tensor) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, projection)
        ctx.save_for_forward(x, projection)
        mkldnn = torch.backends.mkldnn
        if not (mkldnn.is_available() and mkldnn.enabled and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
            return x @ projection.T
        # To oneDNN the rows are a channels-last image one pixel wide, which it reads in place.
        image, filters = x[None, :, None].permute(0, 3, 1, 2), projection.contiguous()[..., None, None]
        return torch.mkldnn_convolution(image, filters, None, (0, 0), (1, 1), (1, 1), 1)[0, :, :, 0].T.contiguous()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, projection = ctx.saved_tensors
        grad_x = None
        if ctx.needs_input_grad[0]:
            final = is_ordinary(grad) and not torch.is_grad_enabled()
            grad_x = input_gradient(grad, projection) if final else grad @ projection
        return grad_x, grad.T @ x if ctx.needs_input_grad[1] else None

    @staticmethod
    def jvp(ctx: Any, x_tangent: Tensor, projection_tangent: Tensor) -> Tensor:
        x, projection = ctx.saved_tensors
        return x_tangent @ projection.T + x @ projection_tangent.T


def project(x: Tensor, projection: Tensor) -> Tensor:
    """(..., D) -> (..., bins)"""
    return Projection.apply(x.view(-1, x.shape[-1]), projection).view(*x.shape[:-1], -1)
