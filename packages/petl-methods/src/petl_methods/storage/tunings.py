"""Saving a tuning, and loading it onto its backbone."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn

from petl_methods.blocks.block import Block
from petl_methods.errors import TuningError
from petl_methods.method import Method
from petl_methods.storage import fingerprint
from petl_methods.storage.files import Saved, check_shapes, read, write
from petl_methods.storage.library_saves import take_over_saving
from petl_methods.storage.migrations import Dinov2Names
from petl_methods.storage.peft_import import is_pefts, read_peft
from petl_methods.tuning import CHILD, Tuning, find_tuning, method_tensors, own_tensors, require_untuned, unwrapped


def save(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Write everything that training can have changed, and a fingerprint of the rest. An earlier save is replaced.

    A model that came from a `from_pretrained` is named too, for `petl.from_pretrained`. A parameter that you unfroze by
    hand after `attach` is saved, although `detach` cannot restore it.
    """
    write(model, Path(folder))


@torch.no_grad()
def load(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Put a saved tuning, or a LoRA of peft's, on `model` in place of any that it has. Everything is checked first.

    If the same methods are already attached, their parameters are filled in place, so optimisers and compiled graphs
    stay valid.

    The backbone is recognised by a fingerprint that is compared within rounding, so on any device and in fp32, fp16 or
    bf16. An edit to a few single values can pass. Tensors that the tuning overwrites are checked by shape only, so a
    full fine-tuning loads onto any model of its architecture. So does a LoRA of peft's, which has no fingerprint.
    Its rank and alpha patterns, rsLoRA, trained biases and `modules_to_save` are read. DoRA, PiSSA, LoRA on embeddings
    and other variants are refused.
    """
    folder = Path(folder)
    model, current = find_tuning(model) or (unwrapped(model), None)
    if current is None:
        require_untuned(model)
    own = own_tensors(model)
    if is_pefts(folder):
        lora = read_peft(model, folder)
        blocks = current.blocks if current is not None and current.blocks else None
        tuning = _unstarted(model, folder, lora.methods, lora.whole_modules, blocks)
        tensors = lora.tensors(model, tuning)
        check_shapes(folder, tensors, own | method_tensors(tuning), list(method_tensors(tuning)), _advice("model"))
    else:
        saved = read(folder, model)
        tensors = saved.tensors
        if current is not None and _is_same_tuning(current, saved):
            tuning = current
        else:
            tuning = _unstarted(model, folder, saved.methods, saved.whole_modules, _blocks_of(model, saved))
        required = [*method_tensors(tuning), *tuning.trained_names, *tuning.buffer_names]
        check_shapes(folder, tensors, own | method_tensors(tuning), required, _advice(saved.backbone_class))
        untuned = own | (current.originals if current is not None else {})
        _check_backbone(saved, model, {name: tensor for name, tensor in untuned.items() if name not in tensors})

    if current is not None:
        current.restore(model)
    if tuning is not current:
        if current is not None:
            current.uninstall(model)
        tuning.install(model)
        take_over_saving(model)
    tuning.remember(model, [name for name in tensors if name in own])
    targets = own | method_tensors(tuning)
    for name, tensor in tensors.items():
        targets[name].copy_(tensor)


def _is_same_tuning(tuning: Tuning, saved: Saved) -> bool:
    names = {name for name in saved.tensors if name.startswith(f"{CHILD}.")}
    here = (tuning.methods, tuning.whole_modules, set(method_tensors(tuning)))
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


def _blocks_of(model: nn.Module, saved: Saved) -> list[Block]:
    modules = dict(model.named_modules())
    if absent := [name for name in saved.layouts if name not in modules]:
        raise TuningError(
            f"{saved.folder} does not fit this model: it has no block {absent[0]}. {_advice(saved.backbone_class)}"
        )
    return [Block(name, module, saved.layouts[name]) for name, module in modules.items() if name in saved.layouts]


def _check_backbone(saved: Saved, model: nn.Module, frozen: dict[str, Tensor]) -> None:
    if fingerprint.structure(frozen) != saved.structure:
        frozen = Dinov2Names.of(model).other.tensors(frozen)
    if fingerprint.structure(frozen) != saved.structure:
        difference = "the names or shapes of its frozen tensors differ"
    elif names := fingerprint.differing(saved.measures, frozen):
        difference = f"{len(names)} of {len(frozen)} frozen tensors differ, such as {names[0]}"
    else:
        return
    raise TuningError(f"{saved.folder} was trained on another backbone: {difference}. {_advice(saved.backbone_class)}")


def _advice(backbone_class: str) -> str:
    return f"Load it onto the {backbone_class} that it was trained on."
