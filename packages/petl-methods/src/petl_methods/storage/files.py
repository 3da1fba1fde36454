"""The two files of a saved tuning.

`tuning.json` has the `format` and its `version`; the `methods`, each with all its options; the modules that `train`
whole; the `blocks` with their layouts, so that loading needs no search (from version 2); the `backbone`'s class and a
digest of its frozen tensors' names and shapes; the `base` model (from version 3); and the name and SHA-256 of the
`weights` file.

That file has, under their `state_dict` keys, the methods' weights (`petl.*`), the parameters that were trained or
merged in place, the buffers of `train` modules, all running statistics, and the weights that the checkpoint lacked.
`petl:fingerprint` has the mean magnitude and eight values of each frozen tensor, in order of name.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from petl_methods.atomic import replacing, write_json
from petl_methods.blocks.block import block_records, layouts_from
from petl_methods.blocks.layouts import Layout
from petl_methods.errors import TuningError
from petl_methods.grammar import build
from petl_methods.method import Method
from petl_methods.storage import fingerprint
from petl_methods.storage.base_model import BaseModel
from petl_methods.storage.migrations import Dinov2Names, upgraded
from petl_methods.tuning import CHILD, method_tensors, own_tensors, require_tuning

FORMAT = "petl-tuning"
VERSION = 3
MANIFEST = "tuning.json"
WEIGHTS = "tuning.safetensors"
# The one name under which transformers' Trainer looks for weights to resume from.
TRAINERS_WEIGHTS = "model.safetensors"
FINGERPRINT = f"{CHILD}:fingerprint"


@dataclass(frozen=True)
class Saved:
    folder: Path
    methods: tuple[Method, ...]
    whole_modules: tuple[str, ...]
    layouts: dict[str, Layout]
    backbone_class: str
    structure: str
    measures: Tensor
    tensors: dict[str, Tensor]


def write(model: nn.Module, folder: Path, weights: str = WEIGHTS) -> None:
    model, tuning = require_tuning(model)
    own = own_tensors(model)
    # What the user unfroze by hand after attaching has trained too.
    changed = {name for name, tensor in own.items() if tensor.requires_grad}
    changed.update(tuning.trained_names, tuning.buffer_names, tuning.originals)
    frozen = {name: tensor for name, tensor in own.items() if name not in changed}
    tensors = {name: tensor for name, tensor in own.items() if name in changed} | method_tensors(tuning)
    tensors[FINGERPRINT] = fingerprint.measure(frozen)
    content = safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    base = BaseModel.of(model, folder)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "methods": [{"name": method.name, "options": asdict(method)} for method in tuning.methods],
        "train": tuning.whole_modules,
        "blocks": block_records(tuning.blocks),
        "backbone": {"class": type(model).__name__, "structure": fingerprint.structure(frozen)},
        "base": base and asdict(base),
        "weights": weights,
        "weights_sha256": hashlib.sha256(content).hexdigest(),
    }
    # Both files are written before either is renamed, so a full disk leaves an earlier save whole.
    with replacing(folder / weights) as temporary:
        temporary.write_bytes(content)
        write_json(folder / MANIFEST, manifest)


def read(folder: Path, model: nn.Module) -> Saved:
    with _manifest(folder) as manifest:
        manifest = upgraded(manifest, model)
        methods = tuple(build(method["name"], method["options"]) for method in manifest["methods"])
        whole_modules = tuple(map(str, manifest["train"]))
        layouts = layouts_from(manifest["blocks"])
        backbone_class, structure = manifest["backbone"]["class"], manifest["backbone"]["structure"]
        weights = TRAINERS_WEIGHTS if manifest.get("weights") == TRAINERS_WEIGHTS else WEIGHTS
        digest = manifest["weights_sha256"]
    content = _content(folder, weights)
    if hashlib.sha256(content).hexdigest() != digest:
        raise TuningError(f"{folder / weights} is damaged, or belongs to another {MANIFEST}. Copy or save it again.")
    tensors = Dinov2Names.of(model).tensors(safetensors.torch.load(content))
    return Saved(folder, methods, whole_modules, layouts, backbone_class, structure, tensors.pop(FINGERPRINT), tensors)


def read_base(folder: Path) -> BaseModel | None:
    with _manifest(folder) as manifest:
        return BaseModel.read(manifest["base"]) if manifest.get("base") else None


def check_shapes(
    source: object, tensors: dict[str, Tensor], targets: dict[str, Any], required: list[str], advice: str
) -> None:
    for name in [*tensors, *required]:
        there, here = (tuple(side[name].shape) if name in side else "absent" for side in (tensors, targets))
        if there != here:
            raise TuningError(f"{source} does not fit this model: {name} is {there} there and {here} here. {advice}")


@contextmanager
def _manifest(folder: Path) -> Iterator[dict[str, Any]]:
    """The content of tuning.json. Whatever the block finds wrong with it becomes one message."""
    content = _content(folder, MANIFEST)
    try:
        manifest = json.loads(content)
        if manifest["format"] != FORMAT:
            raise ValueError("it is in another format")
        if manifest["version"] > VERSION:
            raise TuningError(
                f"it has format version {manifest['version']}, and this petl-methods reads up to {VERSION}. "
                "Upgrade petl-methods."
            )
        yield manifest
    except TuningError as error:
        raise TuningError(f"{folder / MANIFEST}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TuningError(f"{folder / MANIFEST} is damaged ({reason}). Copy or save it again.") from None


def _content(folder: Path, name: str) -> bytes:
    if not (folder / name).is_file():
        raise TuningError(f"{folder} has no {name}. Give the folder that petl.save wrote.")
    return (folder / name).read_bytes()
