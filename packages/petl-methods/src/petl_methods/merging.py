"""Folding a tuning into the model's own weights."""

import copy
from collections import Counter
from typing import Any

import torch
from torch import nn

from petl_methods.errors import TuningError
from petl_methods.linear_layers import features, folded, own_weights
from petl_methods.tuning import require_tuning


@torch.no_grad()
def merge(model: nn.Module) -> None:
    """Fold the tuning into the model's own weights for good. What remains is a plain model with no extra cost."""
    model, tuning = require_tuning(model)
    if stuck := [method.name for method in tuning.methods if not method.merges]:
        raise TuningError(f"{' and '.join(stuck)} cannot be merged into a model's weights. Keep it with petl.save.")
    layers: dict[Any, list[Any]] = {}
    for edit in tuning.edits:
        layers.setdefault(edit.layer, []).append(edit.weights)
    # A dry run finds every refusal before the first write, without holding a second copy of the model.
    users = Counter(parameter for module in model.modules() for parameter in module.parameters(recurse=False))
    for name, layer in model.named_modules():
        if layer in layers:
            if not (features(layer) or _is_plain_layer_norm(layer)):
                raise TuningError(f"cannot merge into {name}: it is no Linear, or LayerNorm with weights.")
            if any(users[parameter] > 1 for parameter in layer.parameters()):
                raise TuningError(f"cannot merge into {name}: its weights are tied to another layer's.")
            if (folded(layer, layers[layer])[1] is None) != (own_weights(layer)[1] is None):
                raise TuningError(f"cannot merge into {name}: it has no bias to take the shift.")
    for layer, edits in layers.items():
        for own, merged in zip(own_weights(layer), folded(layer, edits), strict=True):
            if merged is not None:
                own.copy_(merged)
    tuning.uninstall(model)


def _is_plain_layer_norm(layer: nn.Module) -> bool:
    """Whether a zero weight and bias give zeros. Some subclasses multiply by one plus their weight."""
    if not isinstance(layer, nn.LayerNorm) or layer.weight is None:
        return False
    if type(layer).forward is nn.LayerNorm.forward:
        return True
    twin = copy.copy(layer)
    twin._parameters = {name: nn.Parameter(torch.zeros_like(tensor)) for name, tensor in layer.named_parameters()}
    twin._parameters.setdefault("bias", None)
    x = torch.arange(layer.weight.numel()).to(layer.weight).view(1, 1, *layer.weight.shape)
    return not type(layer).forward(twin, x).any()
