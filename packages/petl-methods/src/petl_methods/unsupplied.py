"""Weights of a transformers model that its checkpoint did not supply, and that so differ at every load."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn


def unsupplied_parameters(model: nn.Module) -> list[str]:
    """The names of those that were missing, had another shape, or were added or resized since."""
    missing: set[Tensor] = set()
    for _, pretrained in _pretrained_models(model):
        missing.update(parameter for parameter in pretrained.parameters() if not _was_loaded(parameter))
        if _has_new_words(pretrained):
            tables = (part for part in pretrained.modules() if isinstance(part, nn.Embedding))
            missing.update(table.weight for table in tables if len(table.weight) == pretrained.config.vocab_size)
    return [name for name, parameter in model.named_parameters() if parameter in missing and not parameter.is_meta]


def unsupplied_layers(model: nn.Module) -> list[str]:
    """In models that have a head, the layers with such weights, and such weights of the model itself.

    Others may go unused, which DDP refuses: a bare backbone's pooler, or wav2vec2's masked_spec_embed.
    """
    missing, names = set(map(model.get_parameter, unsupplied_parameters(model))), []
    for path, pretrained in _pretrained_models(model):
        if pretrained.base_model is not pretrained or hasattr(pretrained, "generate"):
            names += [name for name, own in pretrained.named_parameters(path, recurse=False) if own in missing]
            leaves = {name: part for name, part in pretrained.named_modules(prefix=path) if not list(part.children())}
            names += [name for name, part in leaves.items() if not missing.isdisjoint(part.parameters())]
    return names


def _pretrained_models(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """The outermost transformers models that hold weights from a checkpoint."""
    inside: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module not in inside and hasattr(module, "base_model_prefix") and any(map(_was_loaded, module.parameters())):
            inside.update(module.modules())
            yield name, module


def _was_loaded(parameter: nn.Parameter) -> bool:
    # from_pretrained sets this on what it read, to keep it from being initialised.
    return getattr(parameter, "_is_hf_initialized", False)


def _has_new_words(pretrained: Any) -> bool:
    """Resizing the embeddings leaves no mark on them, so the size is compared with the checkpoint's own."""
    config = pretrained.config
    if not pretrained.name_or_path or not hasattr(config, "vocab_size"):
        return False
    try:
        original, _ = config.get_config_dict(pretrained.name_or_path, local_files_only=True)
    except (OSError, ValueError):  # The checkpoint's folder may be gone by now.
        return False
    return config.vocab_size > original.get("vocab_size", config.vocab_size)
