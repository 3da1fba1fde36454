"""What methods mean to do to a model, worked out in full before the model is touched."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import nn

from petl_methods.blocks import SELF_ATTENTION_LAYERS, Block, Site, find_blocks
from petl_methods.errors import TuningError
from petl_methods.hooks import Argument, Branch, LayerEdit, Tap, WeightEdit
from petl_methods.layouts import LAYOUTS
from petl_methods.method import BlockMethod, Method


class Plan:
    """A method's `add_to` picks `blocks` and then calls `edit`, `branches_at` or `train`."""

    def __init__(self, model: nn.Module, methods: Sequence[Method]) -> None:
        self.model = model
        self.weights: dict[str, nn.ModuleDict] = {}
        self.edits: list[LayerEdit] = []
        self.branches: list[Branch] = []
        self.trained: set[nn.Parameter] = set()
        self._sizes: dict[tuple[str, str], list[object]] = {}
        uses: Counter[str] = Counter()
        for method in methods:
            uses[method.name] += 1
            self._method = method
            self._label = method.name.replace("-", "_") + (f"_{uses[method.name]}" if uses[method.name] > 1 else "")
            method.add_to(self)

    def all_blocks(self) -> list[Block]:
        if blocks := find_blocks(self.model):
            return blocks
        known = ", ".join(kind if isinstance(kind, str) else kind.__name__ for kind in LAYOUTS)
        raise TuningError(
            f"{type(self.model).__name__} holds no known transformer block ({known}). "
            "Describe its block with petl.describe."
        )

    def blocks(self, method: BlockMethod) -> list[Block]:
        """The blocks that the method's `stream` and `blocks` choose; never none."""
        stacks = defaultdict(list)
        for block in self.all_blocks():
            if method.stream in ("all", block.stream):
                stacks[block.stack].append(block)
        if not stacks:
            only = "encoder" if method.stream == "decoder" else "causal (decoder)"
            raise TuningError(f"{method} asks for {method.stream} blocks, and this model has only {only} blocks.")
        chosen = []
        for name, stack in stacks.items():
            indices = range(len(stack)) if method.blocks is None else method.blocks
            for index in indices:
                if not -len(stack) <= index < len(stack):
                    raise TuningError(f"{method}: {name} has blocks 0 to {len(stack) - 1}, and no block {index}.")
            chosen += [stack[index] for index in sorted({index % len(stack) for index in indices})]
        return chosen

    def require(self, found: object, what: str) -> None:
        """Refuse a target that matches nothing, which would give a run that trains nothing."""
        if not found:
            raise TuningError(f"{self._method}: {what} matches nothing in the chosen blocks. Choose another.")

    def train(self, parameters: Iterable[nn.Parameter]) -> None:
        """Train some of the model's own parameters in place."""
        self.trained.update(parameter for parameter in parameters if parameter.is_floating_point())

    def edit(self, block: Block, role: str, make: Callable[[], nn.Module], *, shared: bool) -> None:
        """Replace the output y of the block's layer, whose input is x, with `weights(x, y)`.

        `make` builds the weights. In a method that merges they have `fold(weight, bias) -> (weight, bias)`.
        """
        layer = block.layers([role])[role]
        if isinstance(layer, nn.modules.linear.NonDynamicallyQuantizableLinear):
            raise TuningError(
                f"{self._method}: nn.MultiheadAttention never calls its out_proj, so {role} cannot be tuned. "
                "Leave it out of the Layout."
            )
        size = [tuple(parameter.shape) for parameter in layer.parameters()]
        kind = (
            WeightEdit
            if type(block.module).__name__.startswith("WavLM") and role in SELF_ATTENTION_LAYERS
            else LayerEdit
        )
        self.edits.append(kind(layer, self._weights(block, role, size, make, shared)))

    def branches_at(
        self,
        blocks: Sequence[Block],
        sites: Sequence[Site],
        make: Callable[[int], nn.Module],
        *,
        shared: bool,
        sequential: bool = False,
        mixes_tokens: bool = False,
    ) -> None:
        """Add `weights(x, lengths)` to the output of each site. x is the site's input or, if sequential, its output.

        `make(width)` builds the weights. Those that mix tokens get each item's real tokens first and their number in
        `lengths` (None without padding), and return (batch, 1, width). Others get None and return x's shape.
        """
        for site in sites:
            spans = [(block, span) for block in blocks if (span := block.span(site))]
            self.require(spans, f"the site {site}")
            for block, (first, last) in spans:
                source = None if sequential else self._tap(first, None, last)
                mask = self._mask_tap(block, site, last) if mixes_tokens else None
                weights = self._weights(block, site, block.width, partial(make, block.width), shared)
                self.branches.append(
                    Branch(
                        last,
                        weights,
                        source=source,
                        mask=mask,
                        mask_marks_padding=block.layout.mask_marks_padding,
                        needs_all_tokens=site == "block" or (mixes_tokens and site != "attention"),
                    )
                )

    def _mask_tap(self, block: Block, site: Site, last: nn.Module) -> Tap | None:
        if block.stream == "decoder":
            raise TuningError(
                f"{self._method} mixes all tokens, so on the causal block {block.name} it would show the model its "
                "future tokens. Use stream=encoder, and another method on the decoder."
            )
        if site == "mlp" and getattr(block.module, "chunk_size_feed_forward", False):
            raise TuningError(f"{self._method} needs all tokens at once. Set chunk_size_feed_forward to 0.")
        if block.layout.mask is None:
            return None
        attention = block.span("attention")
        if attention is None or (site == "block" and Argument.of(block.module, block.layout.mask)):
            return self._tap(block.module, block.layout.mask, last)
        return self._tap(attention[0], block.layout.mask, last)

    def _tap(self, module: nn.Module, name: str | None, last: nn.Module) -> Tap:
        if (argument := Argument.of(module, name)) is None:
            raise TuningError(
                f'{type(module).__name__}.forward has no argument "{name}". In its Layout, set mask to the name of '
                "the padding mask, or to None if batches are never padded."
            )
        return Tap(module, argument, carried=module is not last)

    def _weights(self, block: Block, role: str, size: object, make: Callable[[], nn.Module], shared: bool) -> nn.Module:
        key = f"{'shared' if shared else block.name}_{role}".replace(".", "_").replace("-", "_")
        # Only blocks in which the part has one size can share, so each further size gets weights of its own.
        sizes = self._sizes.setdefault((self._label, key), [])
        if size not in sizes:
            sizes.append(size)
        if sizes.index(size):
            key += f"_{sizes.index(size) + 1}"
        weights = self.weights.setdefault(self._label, nn.ModuleDict())
        if key not in weights:
            like = next(block.module.parameters())
            # Made on the CPU, so that a seed gives one start everywhere; never in half precision, which loses updates.
            weights[key] = make().to(like.device, torch.promote_types(like.dtype, torch.float32))
        return weights[key]
