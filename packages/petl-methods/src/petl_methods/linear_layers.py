"""The kinds of layer that hold one matrix, seen alike: nn.Linear, GPT-2's Conv1D, and torch's packed attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def is_transposed(layer: nn.Module) -> bool:
    """Whether this is transformers' Conv1D, a linear layer whose weight is (in, out)."""
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) or is_transposed(layer)


def features(layer: Any) -> tuple[int, int] | None:
    """The sizes of the layer's input and output, if it is linear. nn.MultiheadAttention stands for its fused qkv."""
    if isinstance(layer, nn.MultiheadAttention):
        return layer.embed_dim, 3 * layer.embed_dim
    if is_transposed(layer):
        return layer.weight.shape[0], layer.nf
    return (layer.in_features, layer.out_features) if isinstance(layer, nn.Linear) else None


def own_weights(layer: Any) -> tuple[Any, Any]:
    """The weight, as (out, in) for any linear layer, and the bias or None. They share the parameters' memory."""
    prefix = "in_proj_" if isinstance(layer, nn.MultiheadAttention) else ""
    weight, bias = layer._parameters.get(f"{prefix}weight"), layer._parameters.get(f"{prefix}bias")
    return weight.T if is_transposed(layer) else weight, bias


def folded(layer: nn.Module, edits: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """The layer's weight and bias after all its edits, in at least fp32 so that half precision rounds only once."""
    weight, bias = own_weights(layer)
    dtype = torch.promote_types(weight.dtype, torch.float32)
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    with torch.autocast(weight.device.type, enabled=False):
        for edit in edits:
            weight, bias = edit.fold(weight, bias)
    return weight, bias


def _folding(index: int) -> Any:
    def read(layer: Any) -> Tensor | None:
        tensor = folded(layer, layer.folds)[index]
        return None if tensor is None else tensor.to(own_weights(layer)[0].dtype)

    return property(read)


class FoldingLinear(nn.Linear):
    """What a Linear becomes while it is edited, if its block reads its weight and never calls it, as WavLM's does."""

    weight, bias = _folding(0), _folding(1)


class FoldingAttention(nn.MultiheadAttention):
    """The same for the packed projection of torch's own attention."""

    in_proj_weight, in_proj_bias = _folding(0), _folding(1)


FOLDING: dict[type[nn.Module], type[nn.Module]] = {
    nn.Linear: FoldingLinear,
    nn.modules.linear.NonDynamicallyQuantizableLinear: FoldingLinear,
    nn.MultiheadAttention: FoldingAttention,
    FoldingLinear: FoldingLinear,
    FoldingAttention: FoldingAttention,
}
