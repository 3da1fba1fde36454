"""Low-rank adaptation (Hu et al., 2021)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from petl_methods.blocks import ATTENTION_LAYERS, MLP_LAYERS
from petl_methods.errors import TuningError
from petl_methods.method import BlockMethod
from petl_methods.plan import Plan

Target = Literal[
    "query", "key", "value", "output", "qkv", "mlp-in", "mlp-out", "attention", "mlp", "all",
    "self-query", "self-key", "self-value", "self-output", "cross-query", "cross-key", "cross-value", "cross-output",
]  # fmt: skip

_GROUPS = {"attention": ATTENTION_LAYERS, "mlp": MLP_LAYERS, "all": ATTENTION_LAYERS + MLP_LAYERS} | {
    role: (role, f"cross_{role}") for role in ("query", "key", "value", "output")
}


@dataclass(frozen=True)
class LoRA(BlockMethod):
    """Adds `(alpha / rank) * B A x` to linear layers. A plain target such as "query" covers cross-attention too.

    `shared` shares A and B between blocks, and never the pretrained weights.
    """

    name = "lora"
    merges = True

    rank: int = 8
    alpha: float = 8.0
    targets: tuple[Target, ...] = ("query", "value")
    shared: bool = False
    dropout: float = 0.0

    def check(self) -> None:
        self.require_positive("rank", "alpha")
        if not 0 <= self.dropout < 1:
            raise TuningError(f"lora: dropout must be at least 0 and below 1, not {self.dropout}.")

    def add_to(self, plan: Plan) -> None:
        blocks = plan.blocks(self)
        wanted: set[str] = set()
        for target in self.targets:
            roles = _GROUPS.get(target, (target.removeprefix("self-").replace("-", "_"),))
            plan.require(any(block.layers(roles) for block in blocks), f"the target {target}")
            wanted.update(roles)
        for block in blocks:
            for role, layer in block.layers(role for role in _GROUPS["all"] if role in wanted).items():
                if not isinstance(layer, nn.Linear):
                    raise TuningError(f"{self}: {role} of {block.name} is a {type(layer).__name__}, not an nn.Linear.")
                if self.rank > max(layer.in_features, layer.out_features):
                    raise TuningError(f"{self}: the rank exceeds the size of {role}, {layer}. Lower it.")
                plan.edit(block, role, partial(LowRank, layer, self), shared=self.shared)


class LowRank(nn.Module):
    def __init__(self, layer: nn.Linear, method: LoRA) -> None:
        super().__init__()
        bound = 1 / math.sqrt(layer.in_features)
        self.a = nn.Parameter(torch.empty(method.rank, layer.in_features).uniform_(-bound, bound))
        self.b = nn.Parameter(torch.zeros(layer.out_features, method.rank))
        self.rank, self.alpha, self.dropout = method.rank, method.alpha, method.dropout
        self.scale = method.alpha / method.rank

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
