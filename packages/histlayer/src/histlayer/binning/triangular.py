"""Linear interpolation: a token further than one width from the centre does not count at all."""

from torch import Tensor

# Not fmaxf, which would turn a NaN into 0.
CUDA_RESPONSE = "fabsf(z) >= 1.0f ? 0.0f : 1.0f - fabsf(z)"
CUDA_SLOPE = "r == 0.0f || z == 0.0f ? 0.0f : z > 0.0f ? -1.0f : 1.0f"


def response(z: Tensor) -> Tensor:
    return (1 - z.abs()).relu()


def slope(z: Tensor, r: Tensor) -> Tensor:
    return z.sign().mul_(r.sign()).neg_()
