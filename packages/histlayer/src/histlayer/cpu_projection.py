"""`linear` for a large fp32 batch on a CPU, where it is nearly all of the layer's time.

The arithmetic is the small part: with so few bins, most of `linear`'s backward goes on the page faults of a fresh
gradient, and BLAS is slow on so narrow a product.
"""

import ctypes
import mmap
import sys
from typing import Any

import torch
from torch import Tensor

SMALLEST_BYTES = 4 << 20  # below two huge pages there is nothing to gain
GROUP_ROWS = 256  # BLAS clears its output before adding to it; this much stays in cache in between


def is_ordinary(tensor: Tensor) -> bool:
    """Whether this is real memory that no compiler, tracer or transform is watching."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or type(tensor) is not Tensor
        or torch._C._are_functorch_transforms_active()
        or not torch._C._has_storage(tensor)
    )


def applies(x: Tensor) -> bool:
    on_cpu = x.device.type == "cpu" and x.dtype == torch.float32
    return on_cpu and is_ordinary(x) and x.nbytes >= SMALLEST_BYTES and x.is_contiguous()


def empty_on_huge_pages(like: Tensor, rows: int, columns: int) -> Tensor:
    """Asks Linux for 2 MB pages, as NumPy does for its large arrays. It is advice: a refusal only costs time."""
    result = like.new_empty(rows, columns)
    if sys.platform == "linux":
        to_page = -result.data_ptr() % mmap.PAGESIZE
        start, size = ctypes.c_void_p(result.data_ptr() + to_page), ctypes.c_size_t(result.nbytes - to_page)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_HUGEPAGE)
    return result


def input_gradient(grad: Tensor, projection: Tensor) -> Tensor:
    """(rows, bins) . (bins, D)"""
    (rows, bins), features = grad.shape, projection.shape[1]
    result = empty_on_huge_pages(grad, rows, features)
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
