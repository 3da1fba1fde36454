"""The linear probe."""

from dataclasses import dataclass

from petl_methods.method import Method
from petl_methods.plan import Plan


@dataclass(frozen=True)
class LinearProbe(Method):
    """Trains only the modules that `attach` is given in `train`: the head."""

    name = "linear"
    merges = True

    def add_to(self, plan: Plan) -> None:
        pass
