"""What methods mean to do to a model, worked out in full before the model is touched."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import torch
from torch import nn

from petl_methods.blocks.block import Block
from petl_methods.blocks.diffusion import bypassed_layers
from petl_methods.blocks.layouts import FoundLayout
from petl_methods.blocks.parts import Site
from petl_methods.blocks.search import Search, find_blocks
from petl_methods.errors import TuningError
from petl_methods.hooks import Argument, Branch, CausalWatch, LayerEdit, Tap, WeightEdit
from petl_methods.linear_layers import FOLDING
from petl_methods.method import BlockMethod, Method, labels

logger = logging.getLogger(__name__)


class Plan:
    """A method's `add_to` picks `blocks` and then calls `edit`, `branches_at` or `train`."""

    def __init__(
        self,
        model: nn.Module,
        methods: Sequence[Method],
        whole_modules: Sequence[str] = (),
        known_blocks: list[Block] | None = None,
    ) -> None:
        self.model = model
        self._whole_modules = whole_modules
        self._known_blocks = known_blocks
        self.watches: dict[str, CausalWatch] = {}
        self.weights: dict[str, nn.ModuleDict] = {}
        self.edits: list[LayerEdit] = []
        self.branches: list[Branch] = []
        self.trained: set[nn.Parameter] = set()
        self._sizes: dict[tuple[str, str], list[object]] = {}
        for method, label in labels(methods).items():
            self._method, self._label = method, label
            method.add_to(self)

    @cached_property
    def _search(self) -> Search:
        return (
            find_blocks(self.model, self._whole_modules) if self._known_blocks is None else Search(self._known_blocks)
        )

    @cached_property
    def _served_blocks(self) -> list[Block]:
        blocks, unserved = self._search.blocks, self._search.unserved
        first = "".join(
            f" {name or 'It'}, a {type(self.model.get_submodule(name)).__name__}, cannot be read: {reason}."
            for name, reason in list(unserved.items())[:1]
        )
        advice = f"{first} Describe its block with petl.describe, or name linear layers in LoRA's modules."
        if not blocks:
            raise TuningError(f"{type(self.model).__name__} holds no known transformer block.{advice}")
        if unserved:
            logger.warning("%d of %d blocks are left untuned.%s", len(unserved), len(unserved) + len(blocks), advice)
        lacking = [block.name for block in blocks if isinstance(block.layout, FoundLayout) and not block.layout.mlp_out]
        if lacking and self._known_blocks is None:
            logger.warning(
                "%d of %d blocks, such as %s, have no plain MLP: experts, perhaps. Only their attention is a target.",
                len(lacking),
                len(blocks),
                lacking[0],
            )
        return blocks

    @property
    def _searched_blocks(self) -> list[Block]:
        """The blocks, if any method asked for them."""
        return self._search.blocks if "_search" in vars(self) else []

    def all_blocks(self) -> list[Block]:
        return list(self._served_blocks)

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
        size = [tuple(parameter.shape) for parameter in layer.parameters()]
        self._edit(layer, role, self._weights(block.name, block.module, role, size, make, shared))

    def _edit_layer(self, name: str, make: Callable[[], nn.Module]) -> None:
        """`edit` for any linear layer of the model, in a block or not."""
        layer = self.model.get_submodule(name)
        holder, _, role = name.rpartition(".")
        self._edit(layer, name, self._weights(holder, layer, role, None, make, shared=False))

    def _edit(self, layer: nn.Module, label: str, weights: nn.Module) -> None:
        if layer in self._bypassed_layers:
            raise TuningError(
                f"{self._method}: this model's projections were fused, so {label} is never called. Open the model "
                "again, and fuse them only after petl.merge."
            )
        if layer not in self._uncalled_layers:
            if isinstance(layer, nn.modules.linear.NonDynamicallyQuantizableLinear):
                raise TuningError(
                    f"{self._method}: nn.MultiheadAttention never calls its out_proj, so {label} cannot be tuned. "
                    "Leave it out of the Layout."
                )
            self.edits.append(LayerEdit(layer, weights))
        elif type(layer) in FOLDING and hasattr(weights, "fold") and not getattr(weights, "dropout", 0):
            self.edits.append(WeightEdit(layer, weights))
        else:
            raise TuningError(
                f"{self._method}: this model reads the weights of {label} and never calls it. Only a method that "
                "merges, with no dropout, can tune it."
            )

    @cached_property
    def _bypassed_layers(self) -> set[nn.Module]:
        return bypassed_layers(self.model)

    @cached_property
    def _uncalled_layers(self) -> set[nn.Module]:
        found = [(block.module, block.layout) for block in self._search.blocks if isinstance(block.layout, FoundLayout)]
        return {module.get_submodule(path) for module, layout in found for path in layout.uncalled}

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
                weights = self._weights(block.name, block.module, site, block.width, partial(make, block.width), shared)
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
        refusal = (
            f"{self._method} mixes all tokens, so on the causal block {block.name} it would show the model its "
            "future tokens. Use stream=encoder, and another method on the decoder."
        )
        if block.stream == "decoder":
            raise TuningError(refusal)
        if isinstance(block.layout, FoundLayout):
            self._require_whole_items(block.name, block.layout, site)
            if block.layout.may_be_causal:
                self.watches[block.name] = CausalWatch(block.module, refusal)
        if site == "mlp" and getattr(block.module, "chunk_size_feed_forward", False):
            raise TuningError(f"{self._method} needs all tokens at once. Set chunk_size_feed_forward to 0.")
        if site == "mlp" and getattr(block.module, "_chunk_size", None):
            raise TuningError(f"{self._method} needs all tokens at once. Call disable_forward_chunking.")
        if block.layout.mask is None:
            return None
        attention = block.span("attention")
        is_for_block = attention is None or site == "block" or not Argument.of(attention[0], block.layout.mask)
        if attention is None or (is_for_block and Argument.of(block.module, block.layout.mask)):
            return self._tap(block.module, block.layout.mask, last)
        return self._tap(attention[0], block.layout.mask, last)

    def _require_whole_items(self, name: str, layout: FoundLayout, site: Site) -> None:
        if site in layout.unbatched:
            others = [other for other in ("attention", "mlp", "block") if other not in layout.unbatched]
            raise TuningError(
                f"{self._method} needs (batch, tokens, width) with all of an item's tokens, and the {site} of {name} "
                f"takes windows or another order. Use {f'sites={others[0]}' if others else 'another method'}."
            )
        if not layout.is_padding_known:
            raise TuningError(
                f"{self._method} must leave padding out, and it is unclear how {name} is told of it. "
                "Give its mask with petl.describe."
            )

    def _tap(self, module: nn.Module, name: str | None, last: nn.Module) -> Tap:
        if (argument := Argument.of(module, name)) is None:
            raise TuningError(
                f'{type(module).__name__}.forward has no argument "{name}". In its Layout, set mask to the name of '
                "the padding mask, or to None if batches are never padded."
            )
        return Tap(module, argument, carried=module is not last)

    def _weights(
        self, name: str, owner: nn.Module, role: str, size: object, make: Callable[[], nn.Module], shared: bool
    ) -> nn.Module:
        key = f"{'shared' if shared else name}_{role}".replace(".", "_").replace("-", "_")
        # Only blocks in which the part has one size can share, so each further size gets weights of its own.
        sizes = self._sizes.setdefault((self._label, key), [])
        if size not in sizes:
            sizes.append(size)
        if sizes.index(size):
            key += f"_{sizes.index(size) + 1}"
        weights = self.weights.setdefault(self._label, nn.ModuleDict())
        if key not in weights:
            like = next(owner.parameters())
            # Made on the CPU, so that a seed gives one start everywhere; never in half precision, which loses updates.
            weights[key] = make().to(like.device, torch.promote_types(like.dtype, torch.float32))
        return weights[key]
