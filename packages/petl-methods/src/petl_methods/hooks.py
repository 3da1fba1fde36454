"""The forward hooks through which a method's weights act.

They are objects and not closures, so a deep copy of the model gets hooks that use the copy's weights. They read all
they need, the padding mask too, from the calls inside the block, so gradient checkpointing replays them faithfully.
"""

import inspect
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from petl_methods.padding import padding_last, real_tokens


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


class FoldingLinear(nn.Linear):
    """What a Linear becomes while it is edited, if its block reads its weight and never calls it, as WavLM's does."""

    folds: list[Any]

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return folded(self, self.folds)[0].to(self._parameters["weight"])

    @property
    def bias(self) -> Tensor | None:  # type: ignore[override]
        bias = folded(self, self.folds)[1]
        return None if bias is None else bias.to(self._parameters["weight"])


def folded(layer: Any, edits: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """The layer's weight and bias after all its edits, in at least fp32 so that half precision rounds only once."""
    weight, bias = layer._parameters["weight"], layer._parameters.get("bias")
    dtype = torch.promote_types(weight.dtype, torch.float32)
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    with torch.autocast(weight.device.type, enabled=False):
        for edit in edits:
            weight, bias = edit.fold(weight, bias)
    return weight, bias


class WeightEdit(LayerEdit):
    """Folds `weights` into the layer's own each time that those are read. It is its own handle."""

    def install(self) -> list[Any]:
        self.layer.__class__ = FoldingLinear
        vars(self.layer).setdefault("folds", []).insert(0, self.weights)
        return [self]

    def remove(self) -> None:
        self.layer.__class__ = nn.Linear
        vars(self.layer).pop("folds", None)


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
        y = output[0] if isinstance(output, tuple) else output
        x = y if self.source is None else self.source.take(args, kwargs)
        mask = None if self.mask is None else self.mask.take(args, kwargs)
        lengths = None
        if mask is not None:
            x, lengths = padding_last(x, real_tokens(mask, self.mask_marks_padding))
        y = y + self.weights(x, lengths).to(y.dtype)
        return (y, *output[1:]) if isinstance(output, tuple) else y

    def install(self) -> list[RemovableHandle]:
        taps = [tap for tap in (self.source, self.mask) if tap is not None and tap.carried]
        return [
            *(tap.module.register_forward_pre_hook(tap.keep, with_kwargs=True) for tap in taps),
            self.last.register_forward_hook(self, with_kwargs=True, prepend=True),
        ]


def hooks_on(module: nn.Module) -> list[LayerEdit | Branch]:
    return [hook for hook in module._forward_hooks.values() if isinstance(hook, LayerEdit | Branch)]
