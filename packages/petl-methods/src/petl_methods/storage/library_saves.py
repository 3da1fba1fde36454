"""A tuned model's `save_pretrained` and `load_state_dict`, through which a plain Trainer saves and resumes."""

import copy
import json
import logging
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from petl_methods.atomic import write_json
from petl_methods.errors import TuningError
from petl_methods.merging import merge, obstacles
from petl_methods.storage import fingerprint
from petl_methods.storage.base_model import name_or_path
from petl_methods.storage.files import FINGERPRINT, TRAINERS_WEIGHTS, check_shapes, write
from petl_methods.tuning import method_tensors, own_tensors, require_tuning

logger = logging.getLogger(__name__)

_CONFIG = "config.json"
# transformers' `from_pretrained` stops when it cannot find this file, and so gives its name as advice.
_NO_WEIGHTS = "this-is-a-tuning.open-it-with-petl.from_pretrained.safetensors"


def take_over_saving(model: nn.Module) -> None:
    """Left to itself, `save_pretrained` would write the backbone, and `from_pretrained` drop the methods' weights."""
    tuning = require_tuning(model)[1]
    is_full = not list(tuning.parameters()) and all(parameter.requires_grad for parameter in model.parameters())
    if hasattr(model, "save_pretrained") and "save_pretrained" not in vars(model) and not is_full:
        vars(model)["save_pretrained"] = partial(_save_pretrained, model)
        vars(model)["load_state_dict"] = partial(_load_state_dict, model)


def _save_pretrained(
    model: Any, save_directory: str | PathLike[str], is_main_process: bool = True, **options: Any
) -> None:
    folder, tuning = Path(save_directory), require_tuning(model)[1]
    if not is_main_process:
        return
    # A Trainer, which passes `state_dict`, loads its checkpoints into the tuned model, so they must not be merged.
    if "state_dict" not in options and not obstacles(model, tuning):
        merge(plain := copy.deepcopy(model))
        plain.save_pretrained(save_directory, **options)
        write(model, folder)
        return
    if options.get("push_to_hub"):
        raise TuningError("save_pretrained cannot push a tuning. Save it and upload the folder.")
    is_transformers = hasattr(model, "base_model_prefix")
    is_base = bool(name_or_path(model)) and Path(name_or_path(model)).resolve() == folder.resolve()
    # Other libraries cannot be told to refuse the folder, and would open the model there without the tuning.
    if is_base or (not is_transformers and (folder / _CONFIG).exists()):
        raise TuningError(f"{folder} holds a whole model, which a tuning must not replace. Save to another folder.")
    if is_transformers:
        write_json(folder / _CONFIG, json.loads(model.config.to_json_string()) | {"transformers_weights": _NO_WEIGHTS})
        write(model, folder, TRAINERS_WEIGHTS)
    else:
        write(model, folder)
    logger.info("%s holds a tuning. Open it with petl.from_pretrained.", folder)


def _load_state_dict(model: nn.Module, state_dict: Mapping[str, Tensor], *args: Any, **options: Any) -> Any:
    """A tuning's tensors lack the backbone's by design, so they are checked in its way, and nothing is missing."""
    if FINGERPRINT not in state_dict:
        return type(model).load_state_dict(model, state_dict, *args, **options)
    tuning, own, tensors = require_tuning(model)[1], own_tensors(model), dict(state_dict)
    measures, added = tensors.pop(FINGERPRINT), method_tensors(tuning)
    advice = "Attach the same methods to the same pretrained model."
    check_shapes("the checkpoint", tensors, own | added, [*added, *tuning.trained_names], advice)
    frozen = {name: tensor for name, tensor in (own | tuning.originals).items() if name not in tensors}
    if len(frozen) != len(measures) or fingerprint.differing(measures.cpu(), frozen):
        raise TuningError(f"the checkpoint was trained on another backbone. {advice}")
    tuning.remember(model, [name for name in tensors if name in own])
    result = type(model).load_state_dict(model, tensors, strict=False)
    result.missing_keys.clear()
    return result
