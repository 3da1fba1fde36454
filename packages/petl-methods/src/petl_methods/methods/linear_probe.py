"""The linear probe."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from petl_methods.method import Method

if TYPE_CHECKING:
    from petl_methods.plan import Plan


@dataclass(frozen=True)
class LinearProbe(Method):
    """Trains only the modules that `attach` is given in `train`: the head."""

    name = "linear"
    merges = True

    def add_to(self, plan: "Plan") -> None:
        pass
