"""Heavier tails than the Gaussian, so distant tokens still reach a bin."""

from torch import Tensor

CUDA_RESPONSE = "expf(-fabsf(z))"
CUDA_SLOPE = "z > 0.0f ? -r : z < 0.0f ? r : 0.0f"


def response(z: Tensor) -> Tensor:
    return z.abs().neg_().exp_()


def slope(z: Tensor, r: Tensor) -> Tensor:
    return z.sign().mul_(r).neg_()
