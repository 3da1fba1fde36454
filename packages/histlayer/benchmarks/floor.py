"""What no form of the layer can skip: moving the bytes of x, and three matrix products."""

import time
import timeit
from collections.abc import Callable
from typing import NamedTuple

import torch
from histlayer import cpu_path, cpu_projection
from torch import Tensor

Step = Callable[[], object]


class Contender(NamedTuple):
    forward: Step
    both: Step


def copy(x: Tensor) -> Contender:
    """Forward must move the bytes of x once, as copying half of it does, and backward twice."""
    source = x.flatten()
    target, half = torch.zeros_like(source), len(source) // 2
    return Contender(
        lambda: target[:half].copy_(source[:half]), lambda: (target[:half].copy_(source[:half]), target.copy_(source))
    )


def fastest(*steps: Step) -> Step:
    return min(steps, key=lambda step: min(timeit.repeat(step, timer=time.process_time, number=1, repeat=3)))


def products(x: Tensor, projection: Tensor) -> Contender:
    """The projections, then the gradients of x and of the projection, with nothing between them."""
    rows = x.flatten(0, 1)
    grad, grad_x = torch.randn_like(rows[:, : len(projection)]), torch.zeros_like(rows)
    steps: list[Step] = [
        lambda: rows @ projection.T,
        lambda: torch.mm(grad, projection, out=grad_x),
        lambda: grad.T @ rows,
    ]
    if cpu_path.applies(x):
        # BLAS alone would be a floor that the layer goes through.
        ours = [
            lambda: cpu_projection.projected(rows, projection),
            lambda: cpu_projection.input_gradient(grad, projection),
            lambda: cpu_projection.projection_gradient(grad, rows),
        ]
        steps = [fastest(*pair) for pair in zip(steps, ours, strict=True)]
    return Contender(steps[0], lambda: [step() for step in steps])
