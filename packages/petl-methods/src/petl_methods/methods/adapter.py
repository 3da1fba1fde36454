"""Bottleneck adapters (Houlsby et al., 2019; in parallel, He et al., 2022)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from petl_methods.blocks.parts import Site
from petl_methods.method import BlockMethod

if TYPE_CHECKING:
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

    def add_to(self, plan: "Plan") -> None:
        from petl_methods.weights.bottleneck import Bottleneck

        plan.branches_at(
            plan.blocks(self),
            self.sites,
            lambda width: Bottleneck(width, self.reduction, self.start == "zero"),
            shared=self.shared,
            sequential=self.placement == "sequential",
        )
