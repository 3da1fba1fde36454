"""Low-rank adaptation (Hu et al., 2021)."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

from petl_methods.blocks.layouts import FoundLayout
from petl_methods.blocks.parts import ATTENTION_LAYERS, MLP_IN_LAYERS, MLP_LAYERS, MLP_OUT_LAYERS
from petl_methods.errors import TuningError
from petl_methods.method import BlockMethod

if TYPE_CHECKING:
    from torch import nn

    from petl_methods.blocks.block import Block
    from petl_methods.plan import Plan

Target = Literal[
    "query", "key", "value", "output", "qkv", "mlp-in", "mlp-out", "attention", "mlp", "all",
    "self-query", "self-key", "self-value", "self-output", "cross-query", "cross-key", "cross-value", "cross-output",
]  # fmt: skip

_GROUPS = {"attention": ATTENTION_LAYERS, "mlp": MLP_LAYERS, "all": ATTENTION_LAYERS + MLP_LAYERS} | {
    role: (role, f"cross_{role}") for role in ("query", "key", "value", "output")
}
_GROUPS |= {"mlp-in": MLP_IN_LAYERS, "mlp-out": MLP_OUT_LAYERS}
# The projections that each fused layer holds.
_FUSED = {"qkv": ("query", "key", "value"), "key_value": ("key", "value")}
_FUSED |= {f"cross_{role}": tuple(f"cross_{part}" for part in parts) for role, parts in _FUSED.items()}


@dataclass(frozen=True)
class LoRA(BlockMethod):
    """Adds `(alpha / rank) * B A x` to linear layers. A plain target such as "query" covers cross-attention too.

    `shared` shares A and B between blocks, and never the pretrained weights. A fused projection is tuned whole if the
    targets name all that it holds, keys aside. `modules` replaces the targets: it names any linear layers of the model,
    by their paths or the ends of them.
    """

    name = "lora"
    merges = True

    rank: int = 8
    alpha: float = 8.0
    targets: tuple[Target, ...] = ("query", "value")
    shared: bool = False
    dropout: float = 0.0
    modules: tuple[str, ...] | None = field(default=None, kw_only=True)

    def check(self) -> None:
        self.require_positive("rank", "alpha")
        if not 0 <= self.dropout < 1:
            raise TuningError(f"lora: dropout must be at least 0 and below 1, not {self.dropout}.")
        if self.modules is not None and (self.is_limited or self.shared or self.targets != LoRA.targets):
            raise TuningError("lora: modules names the layers by itself. Leave out targets, shared, stream and blocks.")

    def add_to(self, plan: "Plan") -> None:
        from petl_methods.weights.low_rank import LowRank

        make = partial(LowRank, rank=self.rank, alpha=self.alpha, dropout=self.dropout)
        if self.modules is not None:
            for name, layer in self._named_layers(plan.model, self.modules).items():
                plan._edit_layer(name, partial(make, self._size(layer, name)))
            return
        blocks = plan.blocks(self)
        roles = {
            target: _GROUPS.get(target, (target.removeprefix("self-").replace("-", "_"),)) for target in self.targets
        }
        wanted = {role for group in roles.values() for role in group}
        chosen = [(block, *item) for block in blocks for item in block.layers(_with_fused(block, wanted)).items()]
        covered = {part for _, role, _ in chosen for part in (role, *_FUSED.get(role, ()))}
        for target, group in roles.items():
            if covered.isdisjoint(group):
                present = dict.fromkeys(role for block in blocks for role in block.layers(_GROUPS["all"]))
                offered = [name for name in get_args(Target) if name.replace("-", "_") in present]
                raise TuningError(
                    f"{self}: the target {target} matches nothing in the chosen blocks. "
                    f"Choose another{': ' if offered else ''}{', '.join(offered)}."
                )
        for block, role, layer in chosen:
            size = self._size(layer, f"{role} of {block.name}")
            plan.edit(block, role, partial(make, size), shared=self.shared)

    def _size(self, layer: "nn.Module", label: str) -> tuple[int, int]:
        from petl_methods.linear_layers import features

        if (size := features(layer)) is None:
            raise TuningError(f"{self}: {label} is a {type(layer).__name__}, not an nn.Linear.")
        if self.rank > max(size):
            raise TuningError(f"{self}: the rank exceeds the size of {label}, {size[0]} by {size[1]}. Lower it.")
        return size

    def _named_layers(self, model: "nn.Module", names: tuple[str, ...]) -> "dict[str, nn.Module]":
        from petl_methods.linear_layers import is_linear

        layers = {
            path: part for path, part in model.named_modules() if is_linear(part) and not path.startswith("petl.")
        }
        chosen: set[str] = set()
        for name in names:
            # Options are kept in lower case.
            matches = [path for path in layers if f".{path}".lower().endswith(f".{name}")]
            if not matches:
                endings = ", ".join(dict.fromkeys(path.rpartition(".")[2] for path in layers))
                raise TuningError(f'{self}: no linear layer is called "{name}". Their names end in {endings}.')
            chosen.update([path for path in matches if path.lower() == name] or matches)
        return {path: layer for path, layer in layers.items() if path in chosen}


def _with_fused(block: "Block", wanted: set[str]) -> list[str]:
    # A described block keeps its exact meaning, on which stored tunings rely.
    fused = _FUSED.items() if isinstance(block.layout, FoundLayout) else ()
    whole = {role for role, parts in fused if all(part in wanted or part.endswith("key") for part in parts)}
    return [role for role in _GROUPS["all"] if role in wanted | whole]
