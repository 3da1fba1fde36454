"""Fine-tuning with some roles frozen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from petl_methods.blocks.parts import ATTENTION_LAYERS, CROSS_ATTENTION_LAYERS, MLP_LAYERS, SELF_ATTENTION_LAYERS
from petl_methods.method import Method

if TYPE_CHECKING:
    from torch import nn

    from petl_methods.plan import Plan

Role = Literal[
    "nothing", "attention", "mlp", "encoder", "encoder-attention", "encoder-mlp",
    "decoder", "decoder-attention", "decoder-self-attention", "decoder-cross-attention", "decoder-mlp",
]  # fmt: skip

_LAYERS = {
    "attention": ATTENTION_LAYERS,
    "self-attention": SELF_ATTENTION_LAYERS,
    "cross-attention": CROSS_ATTENTION_LAYERS,
    "mlp": MLP_LAYERS,
}


@dataclass(frozen=True)
class Freeze(Method):
    """Trains everything in place except `roles`.

    Attention is the query, key, value and output projections, in self- and cross-attention, without the norms. The
    encoder or decoder is the module that holds those blocks, less any weights it shares with the rest of the model.
    """

    name = "freeze"
    merges = True

    roles: tuple[Role, ...] = ("attention",)

    def add_to(self, plan: "Plan") -> None:
        frozen: set[nn.Parameter] = set()
        for role in self.roles:
            if role != "nothing":
                parameters = _parameters(plan, role)
                plan.require(parameters, f"the role {role}")
                frozen |= parameters
        plan.train(parameter for parameter in plan.model.parameters() if parameter not in frozen)


def _parameters(plan: "Plan", role: str) -> "set[nn.Parameter]":
    stream, _, part = role.partition("-") if role not in _LAYERS else ("", "", role)
    blocks = [block for block in plan.all_blocks() if stream in ("", block.stream)]
    if part:
        layers = [layer for block in blocks for layer in block.layers(_LAYERS[part]).values()]
        return {parameter for layer in layers for parameter in layer.parameters()}
    others = [block.name for block in plan.all_blocks() if block.stream != stream]
    prefixes = set()
    for block in blocks:
        holder = block.stack.rpartition(".")[0]
        # Where the holder is the whole model, or holds the other stream too, only the blocks are this stream's own.
        is_own = holder and not any(name.startswith(f"{holder}.") for name in others)
        prefixes.add(f"{holder if is_own else block.name}.")
    named = list(plan.model.named_parameters(remove_duplicate=False))
    outside = {parameter for name, parameter in named if not name.startswith(tuple(prefixes))}
    return {parameter for _, parameter in named} - outside
