"""Training only biases (Ben Zaken et al., 2022)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from petl_methods.blocks.parts import MLP_LAYERS
from petl_methods.method import BlockMethod

if TYPE_CHECKING:
    from torch import nn

    from petl_methods.plan import Plan

_LAYERS = {"query": ("query", "cross_query"), "mlp": MLP_LAYERS}


@dataclass(frozen=True)
class BitFit(BlockMethod):
    """Trains biases in place. "all" includes those outside the blocks, unless a stream or blocks are chosen."""

    name = "bitfit"
    merges = True

    biases: tuple[Literal["all", "query", "mlp"], ...] = ("all",)

    def add_to(self, plan: "Plan") -> None:
        for kind in self.biases:
            modules: list[nn.Module]
            if kind != "all":
                modules = [layer for block in plan.blocks(self) for layer in block.layers(_LAYERS[kind]).values()]
            else:
                modules = [block.module for block in plan.blocks(self)] if self.is_limited else [plan.model]
            biases = [
                tensor for module in modules for name, tensor in module.named_parameters() if name.endswith("bias")
            ]
            plan.require(biases, f"biases={kind}")
            plan.train(biases)
