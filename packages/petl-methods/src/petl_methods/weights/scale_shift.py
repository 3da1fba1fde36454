"""SSF's weights."""

import torch
from torch import Tensor, nn


class ScaleShift(nn.Module):
    def __init__(self, features: int, spread: float, shifts: bool) -> None:
        super().__init__()
        self.scale = nn.Parameter(1 + spread * torch.randn(features))
        self.shift = nn.Parameter(spread * torch.randn(features)) if shifts else None

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """The layer's output (..., features) -> the same"""
        # In the weights' precision: near 1, bf16 moves in steps of 0.008, which would hide the scale's updates.
        return (y * self.scale if self.shift is None else torch.addcmul(self.shift, y, self.scale)).to(y.dtype)

    def fold(self, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
        scale = self.scale.to(weight)
        bias = None if bias is None else bias * scale
        if self.shift is not None:
            bias = self.shift.to(weight) + (0 if bias is None else bias)
        return weight * (scale[:, None] if weight.ndim == 2 else scale), bias
