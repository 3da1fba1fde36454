"""The record of a tuning, which lives inside the model as its child `petl`."""

from collections.abc import Collection, Sequence
from functools import partial
from types import MethodType

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from petl_methods.blocks.block import Block
from petl_methods.errors import TuningError
from petl_methods.hooks import Branch, CausalWatch, LayerEdit, hooks_on
from petl_methods.method import Method, labels
from petl_methods.plan import Plan

CHILD = "petl"
# Set on every module of a tuned model, so that a part of it is known to be tuned too.
MARK = "_petl_tuned"
# The model's own methods that may be replaced while it is tuned.
TAKEN_OVER = ("save_pretrained", "load_state_dict")


class Tuning(nn.Module):
    """Owns the methods' weights, each once, and remembers what it takes to give the model back as it was.

    Building one changes nothing; `install` does.
    """

    def __init__(
        self,
        model: nn.Module,
        methods: Sequence[Method],
        whole_modules: Sequence[str],
        known_blocks: list[Block] | None = None,
    ) -> None:
        super().__init__()
        self.methods = tuple(methods)
        self.whole_modules = tuple(whole_modules)
        plan = Plan(model, methods, whole_modules, known_blocks)
        for name in whole_modules:
            plan.train(_parameters_named(model, name))
        for label, weights in plan.weights.items():
            self.add_module(label, weights)
        self.edits = plan.edits
        self.branches = plan.branches
        self.watches = list(plan.watches.values())
        self.blocks = plan._searched_blocks
        self.trained_names = [name for name, tensor in own_tensors(model).items() if tensor in plan.trained]
        self.buffer_names = _changing_buffers(model, whole_modules)
        self.originals: dict[str, Tensor] = {}
        self.required_grad: dict[str, bool] = {}
        self.handles: list[RemovableHandle] = []
        self.unnested: list[nn.TransformerEncoder] = []

    def forward(self, x: Tensor) -> Tensor:
        """An nn.Sequential calls every child, this one too."""
        return x

    def install(self, model: nn.Module) -> None:
        self.remember(model, self.trained_names + self.buffer_names)
        trained = set(self.trained_names)
        for name, parameter in model.named_parameters():
            self.required_grad[name] = parameter.requires_grad
            parameter.requires_grad_(name in trained)
            # An optimiser steps whatever has a gradient, frozen or not.
            parameter.grad = None
        self._hook(model)
        model.add_module(CHILD, self.train(model.training))

    def remember(self, model: nn.Module, names: Sequence[str]) -> None:
        """Keep tensors that are about to change. The copies stay on the CPU, where `.to()` does not reach them."""
        tensors = own_tensors(model)
        for name in names:
            if name not in self.originals and not tensors[name].is_meta:
                self.originals[name] = tensors[name].detach().to("cpu", copy=True)

    @torch.no_grad()
    def restore(self, model: nn.Module) -> None:
        for name, tensor in own_tensors(model).items():
            # A head that was swapped or an embedding that was resized has nothing to go back to.
            if name in self.originals and self.originals[name].shape == tensor.shape:
                tensor.copy_(self.originals[name])

    def uninstall(self, model: nn.Module) -> None:
        self._unhook(model)
        for name in TAKEN_OVER:
            if isinstance(vars(model).get(name), partial):
                del vars(model)[name]
        delattr(model, CHILD)
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(self.required_grad.get(name, parameter.requires_grad))
            parameter.grad = None

    def edits_of(self, method: Method) -> list[LayerEdit]:
        weights = self._modules.get(labels(self.methods)[method])
        own = set() if weights is None else set(weights.children())
        return [edit for edit in self.edits if edit.weights in own]

    def drop(self, model: nn.Module, methods: Collection[Method]) -> None:
        """Take off methods that only edit layers. The others keep their very parameters."""
        self._unhook(model)
        dropped = {edit for method in methods for edit in self.edits_of(method)}
        self.edits = [edit for edit in self.edits if edit not in dropped]
        weights = {method: self._modules.pop(label, None) for method, label in labels(self.methods).items()}
        self.methods = tuple(method for method in self.methods if method not in methods)
        for method, label in labels(self.methods).items():
            if weights[method] is not None:
                self.add_module(label, weights[method])
        self._hook(model)

    def _hook(self, model: nn.Module) -> None:
        # Each goes to the front: they run in order, edits before branches, and before hooks that record outputs.
        hooks: list[LayerEdit | Branch | CausalWatch] = [*self.edits, *self.branches, *self.watches]
        self.handles = [handle for hook in reversed(hooks) for handle in hook.install()]
        for module in model.modules():
            setattr(module, MARK, True)
            # torch.compile does not notice a module's first hook, and would reuse a graph that was traced without it,
            # even another model's. It does notice a `forward` that is set on the instance.
            if hooks_on(module) and "forward" not in vars(module):
                module.forward = module.forward
            # torch's encoder would hand its layers nested tensors, in evaluation only.
            if isinstance(module, nn.TransformerEncoder) and module.use_nested_tensor:
                module.use_nested_tensor = False
                self.unnested.append(module)

    def _unhook(self, model: nn.Module) -> None:
        for module in model.modules():
            vars(module).pop(MARK, None)
            if hooks_on(module) and module.forward == MethodType(type(module).forward, module):
                vars(module).pop("forward", None)
        for handle in self.handles:
            handle.remove()
        for encoder in self.unnested:
            encoder.use_nested_tensor = True


def require_untuned(model: nn.Module) -> None:
    if any(MARK in vars(module) for module in model.modules()):
        raise TuningError(
            "this model, or one that holds it, already has a tuning. Call petl.detach first, or give all the methods "
            "to one petl.attach."
        )
    if hasattr(model, CHILD):
        raise TuningError(f'{type(model).__name__} has an attribute "{CHILD}", where the tuning is kept. Rename it.')


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside torch.compile's and DDP's wrappers, whose prefixes must not reach the saved names."""
    if isinstance(model, nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else unwrapped(inner)


def find_tuning(model: nn.Module) -> tuple[nn.Module, Tuning] | None:
    """The tuned module and its tuning, looking through wrappers such as DDP's and torch.compile's."""
    found = [(module, child) for module in model.modules() for child in module.children() if isinstance(child, Tuning)]
    if len(found) > 1:
        raise TuningError(f"{type(model).__name__} holds {len(found)} tuned models. Pass one of them.")
    return found[0] if found else None


def require_tuning(model: nn.Module) -> tuple[nn.Module, Tuning]:
    if found := find_tuning(model):
        return found
    raise TuningError(f"this {type(model).__name__} has no tuning. Call petl.attach or petl.load first.")


def method_tensors(tuning: Tuning) -> dict[str, Tensor]:
    return tuning.state_dict(prefix=f"{CHILD}.", keep_vars=True)


def own_tensors(model: nn.Module) -> dict[str, Tensor]:
    """The model's parameters and persistent buffers without the methods' weights; a tied one under its first name."""
    stored = model.state_dict(keep_vars=True)
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: tensor for name, tensor in named if name in stored and not name.startswith(f"{CHILD}.")}


def _parameters_named(model: nn.Module, name: str) -> list[nn.Parameter]:
    if (parameter := dict(model.named_parameters()).get(name)) is not None:
        return [parameter]
    try:
        return list(model.get_submodule(name).parameters())
    except AttributeError:
        children = ", ".join(child for child, _ in model.named_children())
        raise TuningError(f'{type(model).__name__} has no module "{name}" to train. It holds {children}.') from None


def _changing_buffers(model: nn.Module, whole_modules: Sequence[str]) -> list[str]:
    whole = [module for name, module in model.named_modules(remove_duplicate=False) if name in whole_modules]
    changing = {buffer for module in whole for buffer in module.buffers()}
    for module in model.modules():
        # A frozen BatchNorm still updates its statistics in training mode.
        if getattr(module, "track_running_stats", False):
            changing.update(module.buffers())
    return [name for name, tensor in own_tensors(model).items() if tensor in changing]
