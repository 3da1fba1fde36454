"""Saving a tuning as `tuning.json` and `tuning.safetensors`, and loading it onto its backbone."""

import hashlib
import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from petl_methods import fingerprint
from petl_methods.atomic import replacing, write_json
from petl_methods.errors import TuningError
from petl_methods.grammar import build
from petl_methods.life_cycle import require_untuned
from petl_methods.method import Method
from petl_methods.tuning import CHILD, Tuning, find_tuning, own_tensors, require_tuning, unwrapped

FORMAT = "petl-tuning"
VERSION = 1
MANIFEST = "tuning.json"
WEIGHTS = "tuning.safetensors"
_FINGERPRINT = f"{CHILD}:fingerprint"


@dataclass(frozen=True)
class _Saved:
    folder: Path
    methods: tuple[Method, ...]
    whole_modules: tuple[str, ...]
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
        "backbone": {"class": type(model).__name__, "structure": fingerprint.structure(frozen)},
        "weights_sha256": hashlib.sha256(content).hexdigest(),
    }
    # Both files are written before either is renamed, so a full disk leaves an earlier save whole.
    with replacing(Path(folder) / WEIGHTS) as temporary:
        temporary.write_bytes(content)
        write_json(Path(folder) / MANIFEST, manifest)


@torch.no_grad()
def load(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Put a saved tuning on `model`, in place of any that it has. Everything is checked before anything changes.

    If the same methods are already attached, their parameters are filled in place, so optimisers and compiled graphs
    stay valid.
    """
    saved = _read(Path(folder))
    model, current = find_tuning(model) or (unwrapped(model), None)
    if current is None:
        require_untuned(model)
    if current is not None and (current.methods, current.whole_modules) == (saved.methods, saved.whole_modules):
        tuning = current
    else:
        # The random start is overwritten, so it must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            try:
                tuning = Tuning(model, saved.methods, saved.whole_modules)
            except TuningError as error:
                raise TuningError(f"{saved.folder} does not fit this model: {error}") from None
    own = own_tensors(model)
    targets = own | _method_tensors(tuning)
    _check_shapes(saved, targets, required=[*_method_tensors(tuning), *tuning.trained_names, *tuning.buffer_names])
    untuned = own | (current.originals if current is not None else {})
    _check_backbone(saved, {name: tensor for name, tensor in untuned.items() if name not in saved.tensors})

    if current is not None:
        current.restore(model)
    if tuning is not current:
        if current is not None:
            current.uninstall(model)
        tuning.install(model)
    tuning.remember(model, [name for name in saved.tensors if name in own])
    for name, tensor in saved.tensors.items():
        targets[name].copy_(tensor)


def _method_tensors(tuning: Tuning) -> dict[str, Tensor]:
    return tuning.state_dict(prefix=f"{CHILD}.", keep_vars=True)


def _read(folder: Path) -> _Saved:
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
        methods = tuple(build(method["name"], method["options"]) for method in manifest["methods"])
        whole_modules = tuple(map(str, manifest["train"]))
        backbone_class, structure = manifest["backbone"]["class"], manifest["backbone"]["structure"]
        digest = manifest["weights_sha256"]
    except TuningError as error:
        raise TuningError(f"{folder / MANIFEST}: {error}") from None
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TuningError(f"{folder / MANIFEST} is damaged ({reason}). Copy or save it again.") from None
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise TuningError(f"{folder / WEIGHTS} is damaged, or belongs to another {MANIFEST}. Copy or save it again.")
    tensors = safetensors.torch.load(content)
    return _Saved(folder, methods, whole_modules, backbone_class, structure, tensors.pop(_FINGERPRINT), tensors)


def _check_shapes(saved: _Saved, targets: dict[str, Any], required: list[str]) -> None:
    for name in [*saved.tensors, *required]:
        there, here = (tuple(side[name].shape) if name in side else "absent" for side in (saved.tensors, targets))
        if there != here:
            raise TuningError(
                f"{saved.folder} does not fit this model: {name} is {there} there and {here} here. "
                f"Load it onto the {saved.backbone_class} that it was trained on."
            )


def _check_backbone(saved: _Saved, frozen: dict[str, Tensor]) -> None:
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
