"""A transformer block, and its parts by role."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from torch import nn

from petl_methods.blocks.layouts import FoundLayout, Layout
from petl_methods.blocks.parts import Site
from petl_methods.errors import TuningError
from petl_methods.linear_layers import features


@dataclass(frozen=True)
class Block:
    """One transformer block. `name` is its path in the model."""

    name: str
    module: nn.Module
    layout: Layout

    @property
    def stack(self) -> str:
        """Path of the list that holds the block."""
        return self.name.rpartition(".")[0]

    @property
    def stream(self) -> Literal["encoder", "decoder"]:
        # One class, such as BERT's, can serve as either; transformers then marks the attention.
        marked = any(getattr(part, "is_causal", False) is True for part in self.module.modules())
        return "decoder" if self.layout.causal or marked else "encoder"

    @property
    def width(self) -> int:
        for layer in self.layers(("query", "qkv", "mlp_in")).values():
            if size := features(layer):
                return size[0]
        raise TuningError(f"the width of {self.name} is unknown: give its Layout a linear query, qkv or mlp_in.")

    def out_features(self, role: str) -> int:
        """The size of the output of a linear layer, of whichever class, or of a norm."""
        size = features(self.layers([role])[role])
        return self.width if size is None else size[1]

    def layers(self, roles: Iterable[str]) -> dict[str, nn.Module]:
        """Those of the single-layer roles (fields of `Layout`) that this block has."""
        found = {role: self._part(role, self._path(role)) for role in roles}
        return {role: layer for role, layer in found.items() if layer is not None}

    def span(self, site: Site) -> tuple[nn.Module, nn.Module] | None:
        """The module that takes the site's input and the one that returns its output, if the block has the site."""
        if site == "block":
            return None if getattr(self.layout, "is_joint", False) else (self.module, self.module)
        role = site.replace("-", "_")
        paths = getattr(self.layout, role)
        first, last = (self._part(role, path) for path in (paths if isinstance(paths, tuple) else (paths, paths)))
        return None if first is None or last is None else (first, last)

    def _path(self, role: str) -> str | None:
        # A role that no layout can have is an error, and one that only a found layout can have is absent.
        return getattr(self.layout, role, getattr(FoundLayout, role))

    def _part(self, role: str, path: str | None) -> nn.Module | None:
        if path is None:
            return None
        try:
            return self.module.get_submodule(path)
        except AttributeError:
            # Cross-attention is optional within a class.
            if role.startswith("cross_") and not hasattr(self.module, path.partition(".")[0]):
                return None
            raise TuningError(
                f'{type(self.module).__name__} has no module "{path}", which its Layout gives as {role}. '
                "Correct the table with petl.describe."
            ) from None


def block_records(blocks: Sequence[Block]) -> list[dict[str, Any]]:
    """Each distinct layout with its blocks, so that loading depends neither on a description nor on a search."""
    names = defaultdict(list)
    for block in blocks:
        names[block.layout].append(block.name)
    return [
        {
            "names": paths,
            "found": isinstance(layout, FoundLayout),
            "layout": {f.name: getattr(layout, f.name) for f in fields(layout) if getattr(layout, f.name) != f.default},
        }
        for layout, paths in names.items()
    ]


def layouts_from(records: list[dict[str, Any]]) -> dict[str, Layout]:
    layouts: dict[str, Layout] = {}
    for record in records:
        parts: Any = {key: tuple(part) if isinstance(part, list) else part for key, part in record["layout"].items()}
        layouts |= dict.fromkeys(record["names"], (FoundLayout if record["found"] else Layout)(**parts))
    return layouts
