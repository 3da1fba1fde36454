"""The forward hooks through which a method's weights act.

They are objects and not closures, so a deep copy of the model gets hooks that use the copy's weights. They read all
they need, the padding mask too, from the calls inside the block, so gradient checkpointing replays them faithfully.
"""

import inspect
import threading
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from petl_methods.errors import TuningError
from petl_methods.linear_layers import FOLDING
from petl_methods.padding import is_causal, padding_last, real_tokens


@dataclass(frozen=True)
class Argument:
    """One argument of a module's `forward`, whether it is passed by position or by name."""

    name: str
    position: int | None

    @classmethod
    def of(cls, module: nn.Module, name: str | None = None) -> Self | None:
        """The argument called `name`, or else the first."""
        for position, parameter in enumerate(inspect.signature(module.forward).parameters.values()):
            if name in (None, parameter.name):
                return cls(parameter.name, None if parameter.kind is parameter.KEYWORD_ONLY else position)
        return None

    def read(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.position is not None and self.position < len(args):
            return args[self.position]
        return kwargs.get(self.name)


class _Slot(threading.local):
    """A value in transit within a block's call. Threads that share a model must not see each other's."""

    def __init__(self) -> None:
        self.value: Any = None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        # A copy starts empty: a checkpoint's replay can stop midway and leave behind a tensor that cannot be copied.
        return type(self), ()


class Tap:
    """Gives a hook an argument of `module`: from the hook's own call, or carried over from an earlier one."""

    def __init__(self, module: nn.Module, argument: Argument, *, carried: bool) -> None:
        self.module = module
        self.argument = argument
        self.carried = carried
        self.slot = _Slot()

    def keep(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.slot.value = self.argument.read(args, kwargs)

    def take(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.carried:
            return self.argument.read(args, kwargs)
        value, self.slot.value = self.slot.value, None
        return value


class LayerEdit:
    """Replaces the output y of one layer, whose input is x, with `weights(x, y)`."""

    def __init__(self, layer: nn.Module, weights: nn.Module) -> None:
        self.layer = layer
        self.weights = weights

    def __call__(self, layer: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return self.weights(args[0], output)

    def install(self) -> list[RemovableHandle]:
        return [self.layer.register_forward_hook(self, prepend=True)]


class WeightEdit(LayerEdit):
    """Folds `weights` into the layer's own each time that those are read. It is its own handle."""

    def install(self) -> list[Any]:
        vars(self.layer).setdefault("unfolded_class", type(self.layer))
        vars(self.layer).setdefault("folds", []).insert(0, self.weights)
        self.layer.__class__ = FOLDING[type(self.layer)]
        return [self]

    def remove(self) -> None:
        self.layer.__class__ = vars(self.layer).pop("unfolded_class", type(self.layer))
        vars(self.layer).pop("folds", None)


class CausalWatch:
    """Stops a method that mixes tokens if its block proves to be causal only by what the model passes to it."""

    def __init__(self, block: nn.Module, refusal: str) -> None:
        self.block = block
        self.refusal = refusal
        self.has_seen_a_mask = False

    def __call__(self, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if kwargs.get("is_causal") is True:
            raise TuningError(self.refusal)
        # Reading a mask waits for the device and cannot be compiled, so one look has to do.
        if self.has_seen_a_mask or torch.compiler.is_compiling():
            return
        x, *others = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        batch, tokens = x.shape[:2]
        for mask in others:
            if tokens > 1 and mask.shape[-2:] == (tokens, tokens) and (mask.ndim > 2 or batch != tokens):
                if is_causal(mask):
                    raise TuningError(self.refusal)
                self.has_seen_a_mask = True

    def install(self) -> list[RemovableHandle]:
        return [self.block.register_forward_pre_hook(self, with_kwargs=True)]


class Branch:
    """Adds `weights(x, lengths)` to the output of `last`. x is what `source` taps or, without one, that output."""

    def __init__(
        self,
        last: nn.Module,
        weights: nn.Module,
        *,
        source: Tap | None,
        mask: Tap | None,
        mask_marks_padding: bool,
        needs_all_tokens: bool,
    ) -> None:
        self.last = last
        self.weights = weights
        self.source = source
        self.mask = mask
        self.mask_marks_padding = mask_marks_padding
        self.needs_all_tokens = needs_all_tokens

    def __call__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        y = output[0] if isinstance(output, tuple | list) else output
        x = y if self.source is None else self.source.take(args, kwargs)
        mask = None if self.mask is None else self.mask.take(args, kwargs)
        lengths = None
        if mask is not None:
            x, lengths = padding_last(x, real_tokens(mask, self.mask_marks_padding))
        y = y + self.weights(x, lengths).to(y.dtype)
        if isinstance(output, list):
            return [y, *output[1:]]
        return (y, *output[1:]) if isinstance(output, tuple) else y

    def install(self) -> list[RemovableHandle]:
        taps = [tap for tap in (self.source, self.mask) if tap is not None and tap.carried]
        return [
            *(tap.module.register_forward_pre_hook(tap.keep, with_kwargs=True) for tap in taps),
            self.last.register_forward_hook(self, with_kwargs=True, prepend=True),
        ]


def hooks_on(module: nn.Module) -> list[LayerEdit | Branch]:
    return [hook for hook in module._forward_hooks.values() if isinstance(hook, LayerEdit | Branch)]
