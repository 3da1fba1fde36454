"""LoRA's weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class LowRank(nn.Module):
    def __init__(self, size: tuple[int, int], rank: int, alpha: float, dropout: float) -> None:
        super().__init__()
        in_features, out_features = size
        bound = 1 / math.sqrt(in_features)
        self.a = nn.Parameter(torch.empty(rank, in_features).uniform_(-bound, bound))
        self.b = nn.Parameter(torch.zeros(out_features, rank))
        self.rank, self.alpha, self.dropout = rank, alpha, dropout
        self.scale = alpha / rank

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """The layer's input (..., in) and output (..., out) -> (..., out)"""
        if self.dropout:
            x = functional.dropout(x, self.dropout, self.training)
        low = functional.linear(x, self.a.to(x.dtype))
        # Scaling B and adding within the product saves two passes over the tokens, forward and backward.
        update = (self.b * self.scale).to(y.dtype).T
        return torch.addmm(y.flatten(0, -2), low.flatten(0, -2), update).view(y.shape)

    def fold(self, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return torch.addmm(weight, self.b.to(weight), self.a.to(weight), alpha=self.scale), bias
