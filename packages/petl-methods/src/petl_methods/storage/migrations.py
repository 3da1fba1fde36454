"""Tunings in an older format, or from a version of transformers that names DINOv2's layers otherwise.

A tuning names the model's modules, so it is refused if a library renames them in any other way. LoRA or SSF on the
MLP's input in DINOv2-giant cannot cross either, as that is one layer in transformers 5.17 and two in 5.27: merge it
under the version that saved it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from petl_methods.blocks.block import block_records
from petl_methods.blocks.search import described_blocks, find_blocks

# The paths within a block in transformers 5.17, and in 5.27.
_DINOV2 = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
    "mlp.weights_out": "mlp.down_proj",
}
_FUSED, _HALVES = "mlp.weights_in", ("mlp.gate_proj", "mlp.up_proj")


@dataclass(frozen=True)
class Dinov2Names:
    """One way to name the layers of a model's DINOv2 `blocks`. Names of any other kind pass unchanged."""

    blocks: tuple[str, ...]
    is_old: bool

    @classmethod
    def of(cls, model: nn.Module) -> "Dinov2Names":
        blocks = {
            name: part for name, part in model.named_modules() if re.fullmatch(r"Dinov2\w*Layer", type(part).__name__)
        }
        return cls(tuple(blocks), any("attention.attention" in dict(part.named_modules()) for part in blocks.values()))

    @property
    def other(self) -> "Dinov2Names":
        return replace(self, is_old=not self.is_old)

    def path(self, name: str) -> str:
        for old, new in _DINOV2.items():
            source, target = (new, old) if self.is_old else (old, new)
            # A method's weights are named after their layer, with underscores.
            for dot in "._":
                for block in self.blocks:
                    name = name.replace(f"{block}.{source}".replace(".", dot), f"{block}.{target}".replace(".", dot))
        return name

    def tensors(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        named = {self.path(name): tensor for name, tensor in tensors.items()}
        for block in self.blocks:
            for kind in ("weight", "bias"):
                fused, *halves = (f"{block}.{part}.{kind}" for part in (_FUSED, *_HALVES))
                if self.is_old and all(half in named for half in halves):
                    named[fused] = torch.cat([named.pop(half) for half in halves])
                elif not self.is_old and fused in named:
                    named |= zip(halves, named.pop(fused).chunk(2), strict=True)
        return named


def upgraded(manifest: dict[str, Any], model: nn.Module) -> dict[str, Any]:
    """The content of a tuning.json, as it would be saved from `model` today."""
    if manifest["version"] == 1:  # It records no blocks, since all had to be described.
        manifest = manifest | {"blocks": block_records(described_blocks(model))}
    names = Dinov2Names.of(model)
    manifest = manifest | {"train": [names.path(name) for name in manifest["train"]]}
    queries = (f"{name}.{each['layout'].get('query')}" for each in manifest["blocks"] for name in each["names"])
    if all(names.path(query) == query for query in queries):
        return manifest
    saved = {name for each in manifest["blocks"] for name in each["names"]}
    blocks = block_records([block for block in find_blocks(model).blocks if block.name in saved])
    return manifest | {"blocks": blocks, "methods": [_with_own_modules(each, model) for each in manifest["methods"]]}


def _with_own_modules(method: dict[str, Any], model: nn.Module) -> dict[str, Any]:
    """LoRA's `modules` are the ends of paths as they were named then."""
    if not (endings := method["options"].get("modules")):
        return method
    then = Dinov2Names.of(model).other
    wanted = tuple(f".{ending}" for ending in endings)
    modules = [name for name, _ in model.named_modules() if f".{then.path(name)}".lower().endswith(wanted)]
    return method | {"options": method["options"] | {"modules": modules}}
