"""The kernels as torch operators, which autograd, torch.compile and torch.export can see.

They trust their arguments: `soft_histogram` is the checked way in.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from histlayer import torch_path
from histlayer.kernel import launcher, program


def program_for(element: torch.dtype, projection: Tensor, binning: str) -> program.Program:
    variant = program.Variant(element, projection.dtype, program.warps_for(projection.shape[1]), binning)
    return program.load(variant, projection.device)


@torch.library.custom_op("histlayer::forward", mutates_args=())
def forward(
    x: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    lengths: Tensor | None,
    windows: int,
    eps: float,
    binning: str,
) -> tuple[Tensor, Tensor]:
    compiled = program_for(x.dtype, projection, binning)
    return launcher.forward(compiled, x, projection, centers, widths, lengths, windows, eps)


@forward.register_fake
def forward_shapes(
    x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor, lengths: Tensor | None, windows: int, *_: Any
) -> tuple[Tensor, Tensor]:
    bins = projection.shape[0]
    return x.new_empty((x.shape[0], windows * bins)), x.new_empty((*x.shape[:2], bins), dtype=torch.float32)


@torch.library.custom_op("histlayer::backward", mutates_args=())
def backward(
    grad_y: Tensor,
    x: Tensor | None,
    projected: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    lengths: Tensor | None,
    eps: float,
    binning: str,
    for_x: bool,
    for_parameters: bool,
) -> tuple[Tensor, Tensor]:
    compiled = program_for(grad_y.dtype, projection, binning)
    return launcher.backward(
        compiled, grad_y, x, projected, projection, centers, widths, lengths, eps, for_x, for_parameters
    )


@backward.register_fake
def backward_shapes(
    grad_y: Tensor, x: Tensor | None, projected: Tensor, projection: Tensor, *others: Any
) -> tuple[Tensor, Tensor]:
    for_x, for_parameters = others[-2:]
    grad_x = grad_y.new_empty((*projected.shape[:2], projection.shape[1]) if for_x else 0)
    return grad_x, projection.new_empty(launcher.total_count(projection, x is not None) if for_parameters else 0)


def save_for_backward(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.windows, ctx.eps, ctx.binning = inputs
    ctx.save_for_backward(*tensors, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros for the projections


def differentiate(ctx: Any, grad_y: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    x, projection, centers, widths, lengths, projected = ctx.saved_tensors
    needed = ctx.needs_input_grad[:4]
    gradients: list[Tensor | None] = [None] * 4
    if grad_y is not None and torch.is_grad_enabled():
        # create_graph=True. The kernel has no second derivative, and the torch path has.
        options = {"windows": ctx.windows, "eps": ctx.eps, "lengths": lengths, "binning": ctx.binning}
        plainly = partial(torch_path.histogram, **options)
        gradients = torch_path.gradients(plainly, (x, projection, centers, widths), needed, grad_y)
    elif grad_y is not None:
        for_x, for_projection, for_parameters = needed[0], needed[1], any(needed[1:])
        tensors = (grad_y, x if for_projection else None, projected, projection, centers, widths, lengths)
        gradients[0], totals = backward(*tensors, ctx.eps, ctx.binning, for_x, for_parameters)
        if for_parameters:
            gradients[1:] = launcher.unpack_totals(totals, projection, for_projection)
    return *(gradient if need else None for gradient, need in zip(gradients, needed, strict=True)), *[None] * 4


forward.register_autograd(differentiate, setup_context=save_for_backward)
