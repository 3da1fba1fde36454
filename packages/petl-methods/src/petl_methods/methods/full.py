"""Full fine-tuning."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from petl_methods.method import BlockMethod

if TYPE_CHECKING:
    from petl_methods.plan import Plan


@dataclass(frozen=True)
class Full(BlockMethod):
    """Trains the whole model in place or, if a stream or blocks are chosen, the whole of those blocks."""

    name = "full"
    merges = True

    def add_to(self, plan: "Plan") -> None:
        for module in [block.module for block in plan.blocks(self)] if self.is_limited else [plan.model]:
            plan.train(module.parameters())
