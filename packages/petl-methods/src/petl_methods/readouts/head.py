"""A linear head on standardised features."""

import torch
from torch import Tensor, nn


class Head(nn.Module):
    """Vectors (batch, features) -> logits (batch, classes), in float32 even under autocast.

    Features are scaled so that a vector's length is about 1. A step of Adam then moves the logits about as far
    whatever their number, and a fitted head survives being tuned.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.full((features,), features**-0.5))
        self.weight = nn.Parameter(torch.zeros(features, classes))
        self.bias = nn.Parameter(torch.zeros(classes))

    def standardised(self, vectors: Tensor) -> Tensor:
        return (vectors.float() - self.mean) * self.scale

    def forward(self, vectors: Tensor) -> Tensor:
        with torch.autocast(vectors.device.type, enabled=False):
            return self.standardised(vectors) @ self.weight + self.bias
