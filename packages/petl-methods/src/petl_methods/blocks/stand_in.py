"""A weightless copy of a module, and made-up inputs to run it on.

The copy is on the CPU and every weight in it is one constant. So it costs little at any size, behaves the same for any
checkpoint, device or precision, and nothing that its `forward` does can reach the model.
"""

import copy
import inspect
import re
from collections import OrderedDict
from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from petl_methods.linear_layers import features

CONSTANT = 0.01
BATCH = 2
_TOKENS, _ENCODER_TOKENS, _SAMPLES, _FRAMES, _PIXELS = 7, 5, 4000, 64, 224
_ENCODER_STATES = ("encoder_hidden_states", "memory", "context")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def stand_in(module: nn.Module) -> nn.Module:
    replaced: dict[int, Any] = {
        id(getattr(part, hooks)): OrderedDict() for part in module.modules() for hooks in _HOOKS
    }
    for parameter in module.parameters():
        replaced[id(parameter)] = nn.Parameter(torch.tensor(CONSTANT).expand(parameter.shape), requires_grad=False)
    for buffer in module.buffers():
        values = torch.ones_like(buffer, device="cpu") if buffer.is_meta else buffer.to("cpu", copy=True)
        replaced[id(buffer)] = values.float() if values.is_floating_point() else values
    twin = copy.deepcopy(module, replaced)
    for part in twin.modules():
        part.training = False
        # accelerate moves inputs to the weights' device in a `forward` of its own.
        vars(part).pop("forward", None)
        # Fused kernels need a GPU, and hide the attention from a trace.
        settings = getattr(getattr(part, "config", None), "__dict__", {})
        for kernel in ("_attn_implementation_internal", "_experts_implementation_internal"):
            if settings.get(kernel) not in (None, "sdpa"):
                settings[kernel] = "eager"
    return twin


def parameters_of(module: nn.Module) -> dict[str, inspect.Parameter]:
    """The named arguments of the module's `forward`."""
    named = inspect.signature(module.forward).parameters.items()
    return {name: item for name, item in named if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}


def mask_names(module: nn.Module) -> list[str]:
    """The arguments that may tell tokens from padding, the likeliest first."""
    names = [name for name in list(parameters_of(module))[1:] if re.search("mask|pad", name)]
    names = [name for name in names if not re.search("head_mask|encoder_|memory_|masked_pos|mask_time", name)]
    return sorted(names, key=lambda name: (name != "attention_mask", "pad" not in name))


def made_up_inputs(module: nn.Module, block: nn.Module) -> Iterator[dict[str, Any]]:
    """Guesses at the arguments with which `module` runs `block`, which it is or holds. Padded batches come first."""
    parameters = parameters_of(module)
    if not parameters:
        return
    sizes = [size for part in block.modules() if (size := features(part))]
    norms = [weight.shape[0] for name, weight in block.named_parameters() if weight.ndim == 1 and "norm" in name]
    widths = list(dict.fromkeys([size[0] for size in sizes[:1]] + norms[:1] + [size[1] for size in sizes[-1:]]))
    required: dict[str, Any] = {name: None for name, item in parameters.items() if item.default is item.empty}
    required |= {"use_cache": False} if "use_cache" in parameters else {}
    encoders: list[dict[str, Tensor]] = [{}]
    for name in parameters.keys() & _ENCODER_STATES:
        encoders += [{name: torch.ones(BATCH, _ENCODER_TOKENS, width)} for width in sorted({size[0] for size in sizes})]
    for (name, data), encoder in product(_data(module, list(parameters), widths), encoders):
        for mask in _masks(module, data):
            yield required | {name: data} | encoder | mask


def _data(module: nn.Module, names: list[str], widths: list[int]) -> Iterator[tuple[str, Tensor]]:
    config = getattr(module, "config", None)
    words = torch.ones(BATCH, _TOKENS, dtype=torch.long)
    if "input_ids" in names:
        yield "input_ids", words
    elif names[0] == "pixel_values":
        side = getattr(config, "image_size", None) or _PIXELS
        sides = (side, side) if isinstance(side, int) else side
        yield names[0], torch.ones(BATCH, getattr(config, "num_channels", 3), *sides)
    elif names[0] == "input_values":
        yield names[0], torch.ones(BATCH, _SAMPLES)
    elif names[0] == "input_features" and (bands := getattr(config, "num_mel_bins", None)):
        yield from ((names[0], torch.ones(*batch, _FRAMES, bands)) for batch in ((BATCH,), (BATCH, 1)))
    else:
        yield from ((names[0], torch.ones(BATCH, _TOKENS, width)) for width in widths)
        if any(isinstance(child, nn.Embedding) for child in module.children()):
            yield names[0], words


def _masks(module: nn.Module, data: Tensor) -> Iterator[dict[str, Tensor]]:
    length = data.shape[1]
    # Each item has both values, so that neither is all padding whichever value marks it.
    real = torch.arange(length) < torch.tensor([[length - 1], [length // 2]])
    for name in mask_names(module)[:1] if data.ndim < 4 else []:
        yield {name: real.long() if data.ndim == 2 else real}
        if data.ndim == 3:
            yield {name: real[:, None, None]}
            yield {name: real[:, None, None].float().log()}
    yield {}
