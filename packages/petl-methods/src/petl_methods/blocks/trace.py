"""One run of a stand-in, recorded as a graph: which layers feed which, and where attention happens."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from petl_methods.blocks.stand_in import CONSTANT, parameters_of
from petl_methods.linear_layers import features, is_linear
from petl_methods.padding import allowed, real_tokens

_PRODUCTS = ("matmul", "__matmul__", "bmm", "baddbmm", "einsum")
_SDPA_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


@dataclass(eq=False)
class Step:
    """One tensor of the run. `kind` is "linear", "norm", "attention", "given", or the name of the torch function.

    Attention's inputs are its queries, keys and values, and `sees` (..., queries, keys) is false where it is masked.
    """

    kind: str
    inputs: list["Step"]
    shape: tuple[int, ...]
    time: int
    layer: str | None = None
    is_called: bool = True
    sees: Any = None
    # Attention that is written out is recognised as it goes: projections, their product, its softmax, another product.
    is_projected: bool = False
    products: frozenset["Step"] = frozenset()
    softmax: "Step | None" = None


@dataclass(eq=False)
class Call:
    """One call of a module. It made the steps whose time is in `range(start, end)`."""

    path: str
    module: nn.Module
    arguments: dict[str, Any]
    input: Step | None
    start: int
    end: int = 0
    output: Step | None = None

    def made(self, step: Step) -> bool:
        return self.start <= step.time < self.end


@dataclass
class Trace:
    """`calls` are in the order in which they ended, so a module comes before those that hold it."""

    steps: list[Step] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def is_norm(module: nn.Module) -> bool:
    return "norm" in type(module).__name__.lower() and not list(module.children())


def trace(twin: nn.Module, path: str, inputs: dict[str, Any]) -> Trace:
    """Runs the stand-in of the model's module at `path`."""
    recorder = _Recorder(twin, path)
    handles = []
    for name, module in twin.named_modules(prefix=path):
        if is_linear(module):
            module.forward = partial(recorder.linear, name, module)
        handles += [
            module.register_forward_pre_hook(partial(recorder.enter, name), with_kwargs=True),
            module.register_forward_hook(recorder.leave),
        ]
    try:
        with torch.no_grad(), recorder:
            twin(**inputs)
    finally:
        for handle in handles:
            handle.remove()
    return recorder.trace


class _Recorder(TorchFunctionMode):
    def __init__(self, twin: nn.Module, path: str) -> None:
        super().__init__()
        self.trace = Trace()
        self.open_calls: list[Call] = []
        self.step_by_tensor = WeakIdKeyDictionary()
        self.layer_by_weight = {
            id(module.weight if is_linear(module) else module.in_proj_weight): name
            for name, module in twin.named_modules(prefix=path)
            if is_linear(module) or getattr(module, "in_proj_weight", None) is not None
        }

    def enter(self, path: str, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        names = list(parameters_of(module))
        arguments = dict(zip(names, args, strict=False)) | kwargs
        first = args[0] if args else arguments.get(names[0] if names else "")
        step = self._step_of(first) if isinstance(first, Tensor) else None
        self.open_calls.append(Call(path, module, arguments, step, len(self.trace.steps)))

    def leave(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        call = self.open_calls.pop()
        first = output[0] if isinstance(output, tuple | list) and output else output
        if isinstance(first, Tensor):
            if is_norm(module) and call.input is not None:
                self._add("norm", [call.input], first, layer=call.path, is_projected=call.input.is_projected)
            call.output = self._step_of(first)
        call.end = len(self.trace.steps)
        self.trace.calls.append(call)

    def linear(self, path: str, layer: nn.Module, x: Tensor) -> Tensor:
        size = features(layer)
        if size is None or x.shape[-1] != size[0]:
            raise ValueError(f"{path} does not take {x.shape[-1]} features")
        y = torch.full((*x.shape[:-1], size[1]), CONSTANT)
        self._add("linear", [self._step_of(x)], y, layer=path, is_projected=True)
        return y

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if func is functional.linear and len(args) > 1 and args[0].shape[-1] == args[1].shape[-1]:
            # Only the shape matters, and a mixture's experts can be very large.
            result: Any = torch.full((*args[0].shape[:-1], *args[1].shape[:-1]), CONSTANT)
        else:
            result = func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            self._fused_attention(dict(zip(_SDPA_ARGUMENTS, args, strict=False)) | kwargs, result)
        elif func is functional.multi_head_attention_forward:
            self._multi_head_attention(inspect.signature(func).bind(*args, **kwargs).arguments, result[0])
        elif outputs := list(_tensors(args[0] if name == "__setitem__" else result)):
            operands = list(_tensors((args, kwargs)))
            if func is functional.linear and id(operands[1]) in self.layer_by_weight:
                self._read_layer(self._step_of(operands[0]), operands[1], result)
            else:
                self._operation(name, operands, outputs)
        return result

    def _operation(self, name: str, operands: list[Tensor], outputs: list[Tensor]) -> None:
        # These take only a shape or a type from some of their operands.
        if name.endswith("_like") or name.startswith("new_"):
            operands = []
        elif name == "to" or name.endswith("_as"):
            operands = operands[:1]
        inputs = [self._step_of(operand) for operand in operands]
        factors = inputs[-2:] if name in _PRODUCTS and len(inputs) > 1 else []
        is_product = bool(factors) and all(factor.is_projected for factor in factors)
        for weights, values in (factors, factors[::-1]) if is_product else ():
            if weights.softmax is not None and weights.products and len(values.shape) > 1:
                # Relative positions add further products. That of the tokens has a key for each value.
                tokens = values.shape[-2]
                scores = min(weights.products, key=lambda step: (tokens not in step.inputs[1].shape[-2:], step.time))
                self._add("attention", [*scores.inputs, values], outputs[0], sees=weights.softmax.sees)
                return
        for output in outputs:
            step = self._add(name, factors if is_product else inputs, output)
            step.is_projected = any(item.is_projected for item in inputs)
            step.products = frozenset([step] if is_product else (found for item in inputs for found in item.products))
            step.softmax = next((item.softmax for item in inputs if item.softmax), None)
            if name == "softmax" and step.products:
                step.softmax, step.sees = step, allowed(operands[0])

    def _fused_attention(self, given: dict[str, Any], output: Tensor) -> None:
        sees = torch.ones(*output.shape[:-1], given["key"].shape[-2], dtype=torch.bool)
        if given.get("attn_mask") is not None:
            sees = sees & allowed(given["attn_mask"])
        inputs = [self._step_of(given[name]) for name in ("query", "key", "value")]
        self._add("attention", inputs, output, sees=sees.tril() if given.get("is_causal") else sees)

    def _multi_head_attention(self, given: dict[str, Any], output: Tensor) -> None:
        projections = []
        for name in ("query", "key", "value"):
            weight = given[f"{name[0]}_proj_weight" if given.get("use_separate_proj_weight") else "in_proj_weight"]
            projections.append(self._read_layer(self._step_of(given[name]), weight, torch.empty_like(given[name])))
        queries, batch, _ = given["query"].shape
        sees = torch.ones(batch, 1, queries, len(given["key"]), dtype=torch.bool)
        if (padding := given.get("key_padding_mask")) is not None:
            sees = sees & real_tokens(padding, marks_padding=True)[:, None, None]
        if (mask := given.get("attn_mask")) is not None:
            mask = allowed(mask) if mask.is_floating_point() else ~mask
            sees = sees & (mask if mask.ndim == 2 else mask.unflatten(0, (batch, -1)))
        attention = self._add("attention", projections, torch.empty_like(output), sees=sees)
        self._read_layer(attention, given["out_proj_weight"], output)

    def _read_layer(self, source: Step, weight: Tensor, output: Tensor) -> Step:
        layer = self.layer_by_weight.get(id(weight))
        return self._add("linear", [source], output, layer=layer, is_called=False, is_projected=True)

    def _add(self, kind: str, inputs: list[Step], output: Tensor, **details: Any) -> Step:
        step = Step(kind, inputs, tuple(output.shape), len(self.trace.steps), **details)
        self.trace.steps.append(step)
        self.step_by_tensor[output] = step
        return step

    def _step_of(self, tensor: Tensor) -> Step:
        if tensor not in self.step_by_tensor:
            self.step_by_tensor[tensor] = Step("given", [], tuple(tensor.shape), -1)
        return self.step_by_tensor[tensor]


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)
