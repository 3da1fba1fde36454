"""Folding a tuning into the model's own weights."""

import copy
import logging
from collections import Counter, defaultdict
from typing import Any

import torch
from torch import nn

from petl_methods.errors import TuningError
from petl_methods.linear_layers import features, folded, own_weights
from petl_methods.method import Method
from petl_methods.tuning import Tuning, own_tensors, require_tuning

logger = logging.getLogger(__name__)


@torch.no_grad()
def merge(model: nn.Module) -> tuple[Method, ...]:
    """Fold into the model's own weights every method that can be folded, and return those that are left.

    If none is left, the model is a plain one for good. Otherwise a warning says why each is left, and they stay
    attached. The folded layers then belong to the tuning: `save` writes them, so that it still loads onto the
    pretrained model, and `detach` restores them. If methods are left and none could be folded, this is an error.
    """
    model, tuning = require_tuning(model)
    left = obstacles(model, tuning)
    foldable = [method for method in tuning.methods if method not in left and tuning.edits_of(method)]
    if left and not foldable:
        raise TuningError(f"{' '.join(left.values())} Keep the tuning with petl.save.")
    layers: dict[nn.Module, list[Any]] = defaultdict(list)
    for edit in (edit for method in foldable for edit in tuning.edits_of(method)):
        layers[edit.layer].append(edit.weights)
    if left:
        changing = {parameter for layer in layers for parameter in layer.parameters(recurse=False)}
        tuning.remember(model, [name for name, tensor in own_tensors(model).items() if tensor in changing])
    for layer, edits in layers.items():
        for own, merged in zip(own_weights(layer), folded(layer, edits), strict=True):
            if merged is not None:
                own.copy_(merged)
    if left:
        tuning.drop(model, foldable)
        done, rest = ("+".join(map(str, methods)) for methods in (foldable, left))
        logger.warning("Merged %s, and left %s attached. %s", done, rest, " ".join(left.values()))
    else:
        tuning.uninstall(model)
    return tuple(left)


@torch.no_grad()
def obstacles(model: nn.Module, tuning: Tuning) -> dict[Method, str]:
    """The methods that cannot be folded, each with a sentence that says why. Nothing is changed or copied whole."""
    names = {layer: name for name, layer in model.named_modules()}
    users = Counter(parameter for module in model.modules() for parameter in module.parameters(recurse=False))
    blocked: dict[nn.Module, Method] = {}

    def reason(layer: nn.Module, weights: nn.Module) -> str | None:
        if layer in blocked:
            return f"{blocked[layer].name} acts on it first"
        if not (features(layer) or _is_plain_layer_norm(layer)):
            return "it is no Linear, or LayerNorm with weights"
        if any(users[parameter] > 1 for parameter in layer.parameters()):
            return "its weights are tied to another layer's"
        if own_weights(layer)[1] is None and folded(layer, [weights])[1] is not None:
            return "it has no bias to take the shift"
        return None

    found = {}
    for method in tuning.methods:
        edits = tuning.edits_of(method)
        reasons = (f"{names[edit.layer]}: {why}" for edit in edits if (why := reason(edit.layer, edit.weights)))
        if place := next(reasons, None) if method.merges else "a model's weights":
            found[method] = f"{method.name} cannot be merged into {place}."
            blocked |= {edit.layer: method for edit in edits}
    return found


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
