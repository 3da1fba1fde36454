"""Scaling and shifting features (Lian et al., 2022)."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from petl_methods.blocks.parts import ATTENTION_LAYERS, MLP_LAYERS
from petl_methods.method import BlockMethod

if TYPE_CHECKING:
    from petl_methods.plan import Plan

_MHSA = ("attention_norm", "cross_attention_norm", *ATTENTION_LAYERS)
_SITES = {"layernorm": ("attention_norm",), "mhsa": _MHSA, "all": (*_MHSA, "early_mlp_norm", "mlp_norm", *MLP_LAYERS)}
_START_SPREAD = 0.02


@dataclass(frozen=True)
class SSF(BlockMethod):
    """`scale * y + shift` per feature, after the attention's norm ("layernorm"), its projections too ("mhsa"), or
    also after the MLP's norm and layers ("all").

    A random start draws scales from N(1, 0.02) and shifts from N(0, 0.02). A layer needs a bias for SSF to merge into
    it.
    """

    name = "ssf"
    merges = True

    sites: Literal["layernorm", "mhsa", "all"] = "all"
    shared: bool = False
    start: Literal["random", "identity"] = "random"

    @property
    def starts_as_identity(self) -> bool:
        return self.start == "identity"

    def add_to(self, plan: "Plan") -> None:
        from petl_methods.weights.scale_shift import ScaleShift

        layers = [(block, *item) for block in plan.blocks(self) for item in block.layers(_SITES[self.sites]).items()]
        plan.require(layers, f"sites={self.sites}")
        for block, role, layer in layers:
            features = block.out_features(role)
            # Softmax cancels a shift of the keys. Whisper has no bias there, and so could not take one in a merge.
            shifts = not role.endswith("key") or getattr(layer, "bias", None) is not None
            spread = _START_SPREAD if self.start == "random" else 0.0
            plan.edit(block, role, partial(ScaleShift, features, spread, shifts), shared=self.shared)
