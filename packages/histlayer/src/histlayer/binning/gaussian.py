"""The paper's radial basis function."""

from torch import Tensor

CUDA_RESPONSE = "expf(-z * z)"
CUDA_SLOPE = "-2.0f * (z * r)"


def response(z: Tensor) -> Tensor:
    return (z * z).neg_().exp_()


def slope(z: Tensor, r: Tensor) -> Tensor:
    return (z * r).mul_(-2)
