"""Bottleneck adapters (Houlsby et al., 2019; in parallel, He et al., 2022)."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

from petl_methods.blocks import Site
from petl_methods.method import BlockMethod
from petl_methods.plan import Plan


@dataclass(frozen=True)
class Adapter(BlockMethod):
    """`x + MHSA(LN x) + up(relu(down(LN x)))`, through `width // reduction` units (at least one).

    `start="zero"` is the HPT paper's, in which only the output bias can ever learn. Use it only to reproduce that.
    """

    name = "adapter"

    reduction: int = 64
    shared: bool = True
    start: Literal["random", "zero"] = "random"
    sites: tuple[Site, ...] = ("attention",)
    placement: Literal["parallel", "sequential"] = "parallel"

    def check(self) -> None:
        self.require_positive("reduction")

    def add_to(self, plan: Plan) -> None:
        plan.branches_at(
            plan.blocks(self),
            self.sites,
            lambda width: Bottleneck(width, self),
            shared=self.shared,
            sequential=self.placement == "sequential",
        )


class Bottleneck(nn.Module):
    def __init__(self, width: int, method: Adapter) -> None:
        super().__init__()
        units = max(1, width // method.reduction)
        self.down = nn.Linear(width, units)
        self.up = nn.Linear(units, width)
        for parameter in (self if method.start == "zero" else self.up).parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, lengths: None) -> Tensor:
        """(batch, tokens, width) -> the same"""
        return _project(self.up, _project(self.down, x).relu())


def _project(layer: nn.Linear, x: Tensor) -> Tensor:
    # In a half-precision model it is cheaper to cast the weights down than the tokens up.
    return functional.linear(x, layer.weight.to(x.dtype), layer.bias.to(x.dtype))
