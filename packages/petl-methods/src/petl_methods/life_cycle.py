"""Attaching methods to a model, and taking them off again."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from petl_methods.errors import TuningError
from petl_methods.example_start import start_from_example
from petl_methods.grammar import parse
from petl_methods.hooks import Branch, hooks_on
from petl_methods.method import Method
from petl_methods.storage.library_saves import take_over_saving
from petl_methods.tuning import Tuning, require_tuning, require_untuned, unwrapped
from petl_methods.unsupplied import unsupplied_layers, unsupplied_parameters

logger = logging.getLogger(__name__)

_HEADS = ("head", "classifier", "classification_head", "projector", "qa_outputs", "score")
_MOST_NAMED = 8


def attach(
    model: nn.Module,
    *methods: Method | str,
    train: Sequence[str] | None = None,
    example: Callable[[Any], object] | None = None,
) -> None:
    """Add the methods to `model` in place, and freeze everything that they do not train.

    `train` names parameters, or modules that train whole and are saved with their buffers. By default it is the head:
    children called head, classifier, classification_head, projector, qa_outputs or score, and any layer of
    a transformers task model that its checkpoint did not supply. Unsupplied weights that stay frozen are named in a
    warning, and saved too.
    `example(model)` runs one batch, for methods that start from data.

    Methods act through forward hooks, so the model keeps its modules and `state_dict` keys. Their weights are in
    `model.petl`, in fp32 even if the model is in half precision. LoRA and SSF act first, in the order given, and then
    HPT and adapters. Blocks inside the modules of `train` are left alone. `deepcopy` drops the marks by which
    unsupplied weights are known, so attach to the model that `from_pretrained` returned.

    A block with a causal mask or cross-attention is a decoder's, except in diffusers. `mlp-in` covers a gated MLP's
    gate. Of a conformer's two MLPs, branches stand beside the second and other methods cover both. Layers that are read
    and never called, as in WavLM and `nn.MultiheadAttention`, take no LoRA dropout and cannot be exported to peft. A
    model with no biases refuses BitFit, and SSF cannot merge into it. A block that the search cannot read (XLNet,
    Longformer, DeepSeek-V3) is refused or named in a warning: `describe` it, or name its layers in LoRA's `modules`.
    """
    chosen = _distinct_methods(methods)
    if any(isinstance(module, nn.parallel.DistributedDataParallel) for module in model.modules()):
        raise TuningError("DistributedDataParallel would not synchronise the new weights. Attach first, then wrap.")
    model = unwrapped(model)
    require_untuned(model)
    if train is None:
        train = [name for name, _ in model.named_children() if name in _HEADS]
        in_heads = tuple(f"{name}." for name in train)
        train += [name for name in unsupplied_layers(model) if not f"{name}.".startswith(in_heads)]
    tuning = Tuning(model, chosen, [train] if isinstance(train, str) else train)
    if not tuning.trained_names and not list(tuning.parameters()):
        raise TuningError(f'{"+".join(map(str, chosen))} would train nothing. Name the head, as in train=["head"].')
    kept = [name for name in unsupplied_parameters(model) if name not in tuning.trained_names]
    tuning.install(model)
    take_over_saving(model)
    tuning.remember(model, kept)
    try:
        start_from_example(model, tuning, example)
    except BaseException:
        detach(model)
        raise
    if kept:
        logger.warning(
            "The checkpoint did not supply %s%s, which will stay frozen and be saved with the tuning. "
            "Name in train what should learn.",
            ", ".join(kept[:_MOST_NAMED]),
            f" and {len(kept) - _MOST_NAMED} more weights" if len(kept) > _MOST_NAMED else "",
        )


def detach(model: nn.Module) -> None:
    """Remove the tuning, and put back whatever it trained in place: heads, biases, statistics.

    Their originals are kept in CPU memory while the model is tuned.
    """
    model, tuning = require_tuning(model)
    tuning.restore(model)
    tuning.uninstall(model)


def needs_all_tokens(model: nn.Module) -> bool:
    """Whether the last block must be called whole and on all tokens.

    If not, a caller that wants only a few tokens may call its sublayers itself, and run the MLP on those alone.
    """
    hooks = (hook for module in model.modules() for hook in hooks_on(module))
    return any(hook.needs_all_tokens for hook in hooks if isinstance(hook, Branch))


def _distinct_methods(given: Sequence[Method | str]) -> list[Method]:
    methods = [method for item in given for method in (parse(item) if isinstance(item, str) else [item])]
    if not methods or not all(isinstance(method, Method) for method in methods):
        raise TuningError(
            'attach takes one or more methods, as in attach(model, petl.LoRA()) or attach(model, "lora").'
        )
    for method, uses in Counter(methods).items():
        if uses > 1:
            raise TuningError(f"{method} is given twice. Keep one.")
    return methods
