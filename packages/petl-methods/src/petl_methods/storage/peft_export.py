"""Writing a LoRA tuning in the format of Hugging Face's peft."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from petl_methods.atomic import replacing, write_json
from petl_methods.errors import TuningError
from petl_methods.hooks import WeightEdit
from petl_methods.linear_layers import is_transposed
from petl_methods.storage.base_model import BaseModel, name_or_path
from petl_methods.tuning import Tuning, own_tensors, require_tuning
from petl_methods.unsupplied import unsupplied_parameters
from petl_methods.weights.low_rank import LowRank

PREFIX = "base_model.model."
CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
# Each of peft's tasks, with transformers' table of its models and the endings of the heads that peft saves.
_TASKS = {
    "SEQ_CLS": ("MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING", ("classifier", "score")),
    "TOKEN_CLS": ("MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING", ("classifier", "score")),
    "QUESTION_ANS": ("MODEL_FOR_QUESTION_ANSWERING_MAPPING", ("qa_outputs",)),
    "SEQ_2_SEQ_LM": ("MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING", ()),
    "CAUSAL_LM": ("MODEL_FOR_CAUSAL_LM_MAPPING", ()),
    "FEATURE_EXTRACTION": ("MODEL_MAPPING", ()),
}


def export_peft(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Write a LoRA, its head and any weights that the checkpoint lacked, for peft's `PeftModel` or `AutoPeftModel`.

    Shared factors are repeated for each block. A model of one of peft's text tasks gets its `task_type`, and opens with
    `AutoPeftModelFor...`; any other opens with `AutoPeftModel`. peft can find a local base model only by the path from
    which it was opened, so that path is written whole, as peft itself writes it.
    """
    model, tuning = require_tuning(model)
    factors = _factors_by_layer(model, tuning)
    task, heads = _task(model, list(factors))
    whole_modules = _with_tied_modules(model, [*tuning.whole_modules, *heads])
    tensors = _whole_module_tensors(model, tuning, whole_modules)
    for name, low_rank in factors.items():
        tensors |= {f"{name}.lora_A.weight": low_rank.a, f"{name}.lora_B.weight": low_rank.b}
    first, kind = next(iter(factors.values())), type(model)
    config: dict[str, Any] = {
        "peft_type": "LORA",
        "task_type": task,
        "auto_mapping": None if task else {"base_model_class": kind.__name__, "parent_library": kind.__module__},
        **_base_model(model, Path(folder)),
        "target_modules": list(factors),
        "modules_to_save": whole_modules or None,
        "r": first.rank,
        "lora_alpha": first.alpha,
        "lora_dropout": first.dropout,
        "fan_in_fan_out": any(is_transposed(edit.layer) for edit in tuning.edits),
        "rank_pattern": {f"^{name}": other.rank for name, other in factors.items() if other.rank != first.rank},
        "alpha_pattern": {f"^{name}": other.alpha for name, other in factors.items() if other.alpha != first.alpha},
    }
    copies = {PREFIX + name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with replacing(Path(folder) / WEIGHTS) as temporary:
        temporary.write_bytes(safetensors.torch.save(copies, metadata={"format": "pt"}))
        write_json(Path(folder) / CONFIG, config)


def _factors_by_layer(model: nn.Module, tuning: Tuning) -> dict[str, LowRank]:
    if {method.name for method in tuning.methods} - {"linear"} != {"lora"}:
        methods = "+".join(map(str, tuning.methods))
        raise TuningError(f"peft's format holds only LoRA, and this tuning is {methods}. Use petl.save.")
    names = {module: name for name, module in model.named_modules()}
    if uncalled := [names[edit.layer] for edit in tuning.edits if isinstance(edit, WeightEdit)]:
        raise TuningError(f"this model never calls {uncalled[0]}, so peft would ignore its LoRA. Use petl.save.")
    factors = {names[edit.layer]: edit.weights for edit in tuning.edits if isinstance(edit.weights, LowRank)}
    if len(factors) < len(tuning.edits):
        raise TuningError("peft's format holds one LoRA per layer, and these overlap. Use petl.save.")
    return factors


def _task(model: nn.Module, targets: list[str]) -> tuple[str | None, list[str]]:
    """The task whose auto class would make this model, and the heads that peft then expects in the file."""
    if getattr(model, "main_input_name", None) != "input_ids" or not (library := sys.modules.get("transformers")):
        return None, []
    for task, (mapping, endings) in _TASKS.items():
        if isinstance(model, getattr(library, mapping).get(type(model.config), ())):
            heads = [name for name, _ in model.named_modules() if name.endswith(endings)]
            # Under a task peft replaces the head whole, and would drop a LoRA inside it.
            is_free = not any(f"{target}.".startswith(f"{head}.") for target in targets for head in heads)
            return (task, heads) if is_free else (None, [])
    return None, []


def _base_model(model: nn.Module, folder: Path) -> dict[str, str | None]:
    if (base := BaseModel.of(model, folder)) and not base.is_folder and not base.subfolder:
        return {"base_model_name_or_path": base.name, "revision": base.revision}
    return {"base_model_name_or_path": name_or_path(model) or None}


def _with_tied_modules(model: nn.Module, names: list[str]) -> list[str]:
    """peft gives each module that it saves a copy of its weights, so those tied to one must be saved as well."""
    modules = dict(model.named_modules(remove_duplicate=False))
    whole = [name for name in dict.fromkeys(names) if name in modules]
    inside = tuple(f"{name}." for name in whole)
    trained = {parameter for name in whole for parameter in modules[name].parameters()}
    others = {name: module for name, module in modules.items() if not f"{name}.".startswith(inside)}
    return whole + [name for name, module in others.items() if not trained.isdisjoint(module.parameters(recurse=False))]


def _whole_module_tensors(model: nn.Module, tuning: Tuning, whole_modules: list[str]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name in whole_modules:
        tensors |= model.get_submodule(name).state_dict(prefix=f"{name}.", keep_vars=True)
    exported = set(tensors.values())
    unsupplied = set(unsupplied_parameters(model))
    for name, tensor in own_tensors(model).items():
        if name in unsupplied and not tensor.requires_grad:
            # It would be random at each load. peft loads any tensor that is under its name in the wrapped model.
            layer, _, kind = name.rpartition(".")
            is_wrapped = any(edit.layer is model.get_submodule(layer) for edit in tuning.edits)
            if tensor not in exported:
                tensors[f"{layer}.base_layer.{kind}" if is_wrapped else name] = tensor
            continue
        moved = name in tuning.originals and not torch.equal(tensor.cpu(), tuning.originals[name].to(tensor.dtype))
        if (tensor.requires_grad or moved) and tensor not in exported:
            raise TuningError(f"{name} trains too, and peft's format would lose it. Name its module in train.")
    return tensors
