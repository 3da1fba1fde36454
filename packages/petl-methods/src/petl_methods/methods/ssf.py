"""Scaling and shifting features (Lian et al., 2022)."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from petl_methods.blocks import ATTENTION_LAYERS, MLP_LAYERS
from petl_methods.method import BlockMethod
from petl_methods.plan import Plan

_MHSA = ("attention_norm", "cross_attention_norm", *ATTENTION_LAYERS)
_SITES = {"layernorm": ("attention_norm",), "mhsa": _MHSA, "all": (*_MHSA, "mlp_norm", *MLP_LAYERS)}
_START_SPREAD = 0.02


@dataclass(frozen=True)
class SSF(BlockMethod):
    """`scale * y + shift` per feature, after the attention's norm ("layernorm"), its projections too ("mhsa"), or
    also after the MLP's norm and layers ("all")."""

    name = "ssf"
    merges = True

    sites: Literal["layernorm", "mhsa", "all"] = "all"
    shared: bool = False
    start: Literal["random", "identity"] = "random"

    @property
    def starts_as_identity(self) -> bool:
        return self.start == "identity"

    def add_to(self, plan: Plan) -> None:
        layers = [(block, *item) for block in plan.blocks(self) for item in block.layers(_SITES[self.sites]).items()]
        plan.require(layers, f"sites={self.sites}")
        for block, role, layer in layers:
            features = layer.out_features if isinstance(layer, nn.Linear) else block.width
            # Softmax cancels a shift of the keys. Whisper has no bias there, and so could not take one in a merge.
            shifts = not role.endswith("key") or getattr(layer, "bias", None) is not None
            spread = _START_SPREAD if self.start == "random" else 0.0
            plan.edit(block, role, partial(ScaleShift, features, spread, shifts), shared=self.shared)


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
