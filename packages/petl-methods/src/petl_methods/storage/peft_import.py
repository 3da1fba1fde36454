"""Reading a LoRA that Hugging Face's peft wrote, as methods and tensors of ours."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from petl_methods.errors import TuningError
from petl_methods.methods.lora import LoRA
from petl_methods.storage.base_model import BaseModel
from petl_methods.storage.files import MANIFEST
from petl_methods.storage.peft_export import CONFIG, PREFIX, WEIGHTS
from petl_methods.tuning import CHILD, Tuning, own_tensors

_FACTOR = re.compile(r"(.+)\.lora_([AB])\.weight")
# The other starts, such as PiSSA's, also change the pretrained weights.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_VARIANT = re.compile(
    r"use_(?!rslora).*|(?!eva_).*_config|lora_bias|layer_replication|alora_.*|target_parameters|trainable_token_indices"
)


@dataclass(frozen=True)
class PeftLoRA:
    """`factors` holds A and B by layer, and `in_place` the model's own tensors that were saved with them."""

    methods: tuple[LoRA, ...]
    whole_modules: tuple[str, ...]
    factors: dict[str, dict[str, Tensor]]
    in_place: dict[str, Tensor]

    def tensors(self, model: nn.Module, tuning: Tuning) -> dict[str, Tensor]:
        """Everything under the names that it has in `model` with `tuning`, which was made from `methods`."""
        names = {module: name for name, module in [*model.named_modules(), *tuning.named_modules(prefix=CHILD)]}
        return self.in_place | {
            f"{names[edit.weights]}.{factor}": tensor
            for edit in tuning.edits
            for factor, tensor in self.factors[names[edit.layer]].items()
        }


def is_pefts(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and not (folder / MANIFEST).exists()


def pefts_base(folder: Path) -> BaseModel | None:
    with _naming_damage(folder):
        config = json.loads((folder / CONFIG).read_bytes())
        name = config.get("base_model_name_or_path")
        return BaseModel(str(name), revision=config.get("revision")) if name else None


@contextmanager
def _naming_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except TuningError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, re.error, SafetensorError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TuningError(f"{folder} is damaged ({reason}). Copy or save it again.") from None


def read_peft(model: nn.Module, folder: Path) -> PeftLoRA:
    if not (folder / WEIGHTS).is_file():
        raise TuningError(f"{folder} has no {WEIGHTS}. Save it again with peft, as safetensors.")
    with _naming_damage(folder):
        config = json.loads((folder / CONFIG).read_bytes())
        _require_plain_lora(config, folder)
        factors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        others = {}
        for key, tensor in safetensors.torch.load((folder / WEIGHTS).read_bytes()).items():
            if match := _FACTOR.fullmatch(key.removeprefix(PREFIX)):
                factors[match[1]][match[2].lower()] = tensor
            else:
                others[key.removeprefix(PREFIX).replace(".base_layer.", ".")] = tensor
        groups = defaultdict(list)
        for layer, pair in factors.items():
            groups[len(pair["a"]), _alpha(config, layer, len(pair["a"]))].append(layer)
        dropout = float(config.get("lora_dropout", 0))
        saved_whole = tuple(f".{name}" for name in config.get("modules_to_save") or ())
    modules = dict(model.named_modules())
    if not factors:
        raise TuningError(f"{folder / WEIGHTS} holds no LoRA factors of linear layers.")
    if absent := [layer for layer in factors if layer not in modules]:
        raise TuningError(
            f"{folder} does not fit this model: a {type(model).__name__} has no {absent[0]}. "
            f"Load it onto the class of model that it was trained on ({config.get('base_model_name_or_path')})."
        )
    methods = tuple(
        LoRA(rank=rank, alpha=alpha, dropout=dropout, modules=_shortest_names(layers, list(modules)))
        for (rank, alpha), layers in sorted(groups.items())
    )
    whole = [name for name in modules if f".{name}".endswith(saved_whole)]
    whole = [name for name in whole if any(key.startswith(f"{name}.") for key in others)]
    return PeftLoRA(methods, tuple(whole), factors, _under_own_names(model, others, folder))


def _require_plain_lora(config: dict[str, Any], folder: Path) -> None:
    unusual = [key for key, value in config.items() if value and _VARIANT.fullmatch(key)]
    unusual += ["peft_type"] if config["peft_type"] != "LORA" else []
    unusual += ["init_lora_weights"] if config.get("init_lora_weights", True) not in _PLAIN_STARTS else []
    if unusual:
        raise TuningError(
            f"{folder} is no plain LoRA: it has {unusual[-1]}={config[unusual[-1]]}. Merge it with peft instead."
        )


def _alpha(config: dict[str, Any], layer: str, rank: int) -> float:
    patterns = (config.get("alpha_pattern") or {}).items()
    alpha = next((alpha for key, alpha in patterns if re.fullmatch(rf"(.*\.)?({key})", layer)), config["lora_alpha"])
    # Rank-stabilised LoRA divides by the root of the rank.
    return float(alpha) * (math.sqrt(rank) if config.get("use_rslora") else 1)


def _shortest_names(layers: list[str], everything: list[str]) -> tuple[str, ...]:
    """For each layer, the shortest ending of its path that names no module outside `layers`."""
    outside = tuple(f".{name}".lower() for name in everything if name not in layers)
    names = set()
    for layer in layers:
        parts = layer.lower().split(".")
        endings = (".".join(parts[start:]) for start in reversed(range(len(parts))))
        names.add(next((end for end in endings if not any(name.endswith(f".{end}") for name in outside)), layer))
    return tuple(sorted(names))


def _under_own_names(model: nn.Module, tensors: dict[str, Tensor], folder: Path) -> dict[str, Tensor]:
    """A tied tensor goes under its first name. peft unties what it trains, which a tuning cannot do."""
    stored = model.state_dict(keep_vars=True)
    first_names = {tensor: name for name, tensor in own_tensors(model).items()}
    renamed = {}
    for name, tensor in tensors.items():
        if name not in stored:
            raise TuningError(
                f"{folder} holds {name}, which is neither in this model nor a linear layer's LoRA factor."
            )
        for twin, own in stored.items():
            if own is stored[name] and not torch.equal(tensors.get(twin, own).to(tensor), tensor):
                raise TuningError(
                    f"{folder} changes {name} apart from {twin}, and this model ties them. "
                    "Load the model with tie_word_embeddings=False."
                )
        renamed[first_names[stored[name]]] = tensor
    return renamed
