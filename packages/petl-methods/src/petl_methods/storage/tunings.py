"""Saving a tuning as `tuning.json` and `tuning.safetensors`, and loading it onto its backbone."""

import copy
import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from petl_methods.atomic import replacing, write_json
from petl_methods.blocks.block import Block, block_records, layouts_from
from petl_methods.blocks.layouts import Layout
from petl_methods.errors import TuningError
from petl_methods.grammar import build
from petl_methods.merging import merge
from petl_methods.method import Method
from petl_methods.storage import fingerprint, peft_export
from petl_methods.storage.migrations import Dinov2Names, upgraded
from petl_methods.storage.peft_import import read_peft
from petl_methods.tuning import CHILD, Tuning, find_tuning, own_tensors, require_tuning, require_untuned, unwrapped

logger = logging.getLogger(__name__)

FORMAT = "petl-tuning"
VERSION = 2
MANIFEST = "tuning.json"
WEIGHTS = "tuning.safetensors"
_NO_WEIGHTS = "this-is-a-tuning.open-it-with-petl.load.safetensors"
_FINGERPRINT = f"{CHILD}:fingerprint"


@dataclass(frozen=True)
class _Saved:
    folder: Path
    methods: tuple[Method, ...]
    whole_modules: tuple[str, ...]
    layouts: dict[str, Layout]
    backbone_class: str
    structure: str
    measures: Tensor
    tensors: dict[str, Tensor]


def save(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Write everything that training can have changed, and a fingerprint of the rest. An earlier save is replaced."""
    model, tuning = require_tuning(model)
    own = own_tensors(model)
    # What the user unfroze by hand after attaching has trained too.
    changed = {name for name, tensor in own.items() if tensor.requires_grad}
    changed.update(tuning.trained_names, tuning.buffer_names, tuning.originals)
    frozen = {name: tensor for name, tensor in own.items() if name not in changed}
    tensors = {name: tensor for name, tensor in own.items() if name in changed} | _method_tensors(tuning)
    tensors[_FINGERPRINT] = fingerprint.measure(frozen)
    content = safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "methods": [{"name": method.name, "options": asdict(method)} for method in tuning.methods],
        "train": tuning.whole_modules,
        "blocks": block_records(tuning.blocks),
        "backbone": {"class": type(model).__name__, "structure": fingerprint.structure(frozen)},
        "weights_sha256": hashlib.sha256(content).hexdigest(),
    }
    # Both files are written before either is renamed, so a full disk leaves an earlier save whole.
    with replacing(Path(folder) / WEIGHTS) as temporary:
        temporary.write_bytes(content)
        write_json(Path(folder) / MANIFEST, manifest)


@torch.no_grad()
def load(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Put a saved tuning, or a LoRA of peft's, on `model` in place of any that it has. Everything is checked first.

    If the same methods are already attached, their parameters are filled in place, so optimisers and compiled graphs
    stay valid.
    """
    folder = Path(folder)
    model, current = find_tuning(model) or (unwrapped(model), None)
    if current is None:
        require_untuned(model)
    own = own_tensors(model)
    if (folder / peft_export.CONFIG).is_file() and not (folder / MANIFEST).exists():
        lora = read_peft(model, folder)
        blocks = current.blocks if current is not None and current.blocks else None
        tuning = _unstarted(model, folder, lora.methods, lora.whole_modules, blocks)
        tensors = lora.tensors(model, tuning)
        _check_shapes(folder, tensors, own | _method_tensors(tuning), list(_method_tensors(tuning)), "model")
    else:
        saved = _read(folder, model)
        tensors = saved.tensors
        if current is not None and _is_same_tuning(current, saved):
            tuning = current
        else:
            tuning = _unstarted(model, folder, saved.methods, saved.whole_modules, _blocks_of(model, saved))
        required = [*_method_tensors(tuning), *tuning.trained_names, *tuning.buffer_names]
        _check_shapes(folder, tensors, own | _method_tensors(tuning), required, saved.backbone_class)
        untuned = own | (current.originals if current is not None else {})
        _check_backbone(saved, model, {name: tensor for name, tensor in untuned.items() if name not in tensors})

    if current is not None:
        current.restore(model)
    if tuning is not current:
        if current is not None:
            current.uninstall(model)
        tuning.install(model)
        guard_save_pretrained(model)
    tuning.remember(model, [name for name in tensors if name in own])
    targets = own | _method_tensors(tuning)
    for name, tensor in tensors.items():
        targets[name].copy_(tensor)


def saved_methods(folder: Path, model: nn.Module) -> tuple[Method, ...]:
    return _read(folder, model).methods


def guard_save_pretrained(model: nn.Module) -> None:
    """transformers' `from_pretrained` would silently drop the weights that methods add."""
    has_added_weights = list(require_tuning(model)[1].parameters())
    if hasattr(model, "save_pretrained") and "save_pretrained" not in vars(model) and has_added_weights:
        vars(model)["save_pretrained"] = partial(_save_pretrained, model)


def _save_pretrained(model: Any, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
    # A Trainer, which passes `state_dict`, loads its checkpoints into the tuned model, so they must not be merged.
    if "state_dict" not in kwargs and all(method.merges for method in require_tuning(model)[1].methods):
        with suppress(TuningError):
            merge(plain := copy.deepcopy(model))
            plain.save_pretrained(save_directory, *args, **kwargs)
            return
    if not hasattr(model, "base_model_prefix"):
        raise TuningError("from_pretrained would load this model without its tuning. Use petl.save.")
    type(model).save_pretrained(model, save_directory, *args, **kwargs)
    if (config := Path(save_directory, "config.json")).is_file():  # Only the main process writes.
        save(model, save_directory)
        # `from_pretrained` then stops, with the name of this absent file as its advice.
        write_json(config, json.loads(config.read_bytes()) | {"transformers_weights": _NO_WEIGHTS})
        logger.info("%s holds a tuning. Put it on its backbone with petl.load.", save_directory)


def _is_same_tuning(tuning: Tuning, saved: _Saved) -> bool:
    names = {name for name in saved.tensors if name.startswith(f"{CHILD}.")}
    here = (tuning.methods, tuning.whole_modules, set(_method_tensors(tuning)))
    layouts = {block.name: block.layout for block in tuning.blocks}
    return here == (saved.methods, saved.whole_modules, names) and saved.layouts == layouts


def _unstarted(
    model: nn.Module, folder: Path, methods: Sequence[Method], whole_modules: Sequence[str], blocks: list[Block] | None
) -> Tuning:
    # The random start is overwritten, so it must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        try:
            return Tuning(model, methods, whole_modules, blocks)
        except TuningError as error:
            raise TuningError(f"{folder} does not fit this model: {error}") from None


def _blocks_of(model: nn.Module, saved: _Saved) -> list[Block]:
    modules = dict(model.named_modules())
    if absent := [name for name in saved.layouts if name not in modules]:
        raise TuningError(
            f"{saved.folder} does not fit this model: it has no block {absent[0]}. "
            f"Load it onto the {saved.backbone_class} that it was trained on."
        )
    return [Block(name, module, saved.layouts[name]) for name, module in modules.items() if name in saved.layouts]


def _method_tensors(tuning: Tuning) -> dict[str, Tensor]:
    return tuning.state_dict(prefix=f"{CHILD}.", keep_vars=True)


def _read(folder: Path, model: nn.Module) -> _Saved:
    for name in (MANIFEST, WEIGHTS):
        if not (folder / name).is_file():
            raise TuningError(f"{folder} has no {name}. Give the folder that petl.save wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError("it is in another format")
        if manifest["version"] > VERSION:
            raise TuningError(
                f"it has format version {manifest['version']}, and this petl-methods reads up to {VERSION}. "
                "Upgrade petl-methods."
            )
        manifest = upgraded(manifest, model)
        methods = tuple(build(method["name"], method["options"]) for method in manifest["methods"])
        whole_modules = tuple(map(str, manifest["train"]))
        layouts = layouts_from(manifest["blocks"])
        backbone_class, structure = manifest["backbone"]["class"], manifest["backbone"]["structure"]
        digest = manifest["weights_sha256"]
    except TuningError as error:
        raise TuningError(f"{folder / MANIFEST}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TuningError(f"{folder / MANIFEST} is damaged ({reason}). Copy or save it again.") from None
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise TuningError(f"{folder / WEIGHTS} is damaged, or belongs to another {MANIFEST}. Copy or save it again.")
    tensors = Dinov2Names.of(model).tensors(safetensors.torch.load(content))
    return _Saved(
        folder, methods, whole_modules, layouts, backbone_class, structure, tensors.pop(_FINGERPRINT), tensors
    )


def _check_shapes(
    folder: Path, tensors: dict[str, Tensor], targets: dict[str, Any], required: list[str], backbone_class: str
) -> None:
    for name in [*tensors, *required]:
        there, here = (tuple(side[name].shape) if name in side else "absent" for side in (tensors, targets))
        if there != here:
            raise TuningError(
                f"{folder} does not fit this model: {name} is {there} there and {here} here. "
                f"Load it onto the {backbone_class} that it was trained on."
            )


def _check_backbone(saved: _Saved, model: nn.Module, frozen: dict[str, Tensor]) -> None:
    if fingerprint.structure(frozen) != saved.structure:
        frozen = Dinov2Names.of(model).other.tensors(frozen)
    if fingerprint.structure(frozen) != saved.structure:
        difference = "the names or shapes of its frozen tensors differ"
    elif names := fingerprint.differing(saved.measures, frozen):
        difference = f"{len(names)} of {len(frozen)} frozen tensors differ, such as {names[0]}"
    else:
        return
    raise TuningError(
        f"{saved.folder} was trained on another backbone: {difference}. "
        f"Load it onto the {saved.backbone_class} that it was trained on."
    )
