"""Opening a saved tuning together with the pretrained model that it names."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

from petl_methods.errors import TuningError
from petl_methods.storage.base_model import apply_settings
from petl_methods.storage.files import MANIFEST, read_base
from petl_methods.storage.peft_import import is_pefts, pefts_base
from petl_methods.storage.tunings import load

_FETCHING = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token", "trust_remote_code")


def from_pretrained(
    model_class: Any, folder: str | PathLike[str], *, base: str | PathLike[str] | None = None, **options: Any
) -> Any:
    """The pretrained model that a saved tuning names, with the tuning on it, in evaluation mode.

    You give the class, so a file never chooses the code that runs. A transformers model gets back the labels, sizes,
    precision and other settings that it had when it was saved. Its `generation_config` is the pretrained model's.

    Args:
        model_class: Any class with a `from_pretrained`, such as transformers' `AutoModelForCausalLM`.
        folder: What `save`, `save_pretrained`, a Trainer or peft wrote.
        base: The pretrained model's hub name or folder, in place of the one that the tuning names. Without it, a local
            model is looked for in the folders that hold the tuning, and then in the working directory.
        options: For `model_class.from_pretrained`. Give again any `revision` or `subfolder` that you gave at first,
            since the libraries do not remember those. `trust_remote_code` needs `base`.
    """
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise TuningError('give the class first, as in petl.from_pretrained(transformers.AutoModel, "my-tuning").')
    folder = Path(folder)
    named = pefts_base(folder) if is_pefts(folder) else read_base(folder)
    if base is None:
        if named is None:
            raise TuningError(f"{folder} does not name its pretrained model. Give it as base, or use petl.load.")
        if options.get("trust_remote_code"):
            raise TuningError(f"trust_remote_code would run code that {folder} chooses. Give the model as base.")
        base = named.location(folder)
        options = {key: value for key in ("revision", "subfolder") if (value := getattr(named, key))} | options
    try:
        if config_class := _config_class(model_class):
            # Unless it is told, transformers offers to run a model's own code.
            options = {"trust_remote_code": False} | options
            if named and named.settings and "config" not in options:
                options = _with_settings(config_class, str(base), named.settings, options, folder)
        model = model_class.from_pretrained(str(base), **options)
    except TuningError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TuningError(
            f"{folder} needs the model {base}, which did not open ({reason}). If it is elsewhere, give it as base."
        ) from error
    load(model, folder)
    return model.eval()


def _config_class(model_class: type) -> Any:
    """None unless the class is transformers', which the caller has then imported."""
    if not any(ancestor.__module__.startswith("transformers.") for ancestor in model_class.__mro__):
        return None
    return getattr(model_class, "config_class", None) or sys.modules["transformers"].AutoConfig


def _with_settings(
    config_class: Any, base: str, settings: dict[str, Any], options: dict[str, Any], folder: Path
) -> dict[str, Any]:
    fetching = {key: options[key] for key in _FETCHING if key in options}
    config = config_class.from_pretrained(base, **fetching)
    try:
        apply_settings(config, settings)
    # transformers checks each setting with errors of its own.
    except Exception as error:
        reason = " ".join(str(error).split())
        raise TuningError(f"{folder / MANIFEST} has a setting that {base} cannot take ({reason}).") from None
    # Beside a configuration, `from_pretrained` takes no settings.
    own = [key for key in options if hasattr(config, key) and key not in (*fetching, "dtype", "torch_dtype")]
    config.update({key: options[key] for key in own})
    # A new head or a larger vocabulary starts at random. The tuning then fills it, or its fingerprint refuses it.
    return {"config": config, "ignore_mismatched_sizes": True} | {key: options[key] for key in options.keys() - own}
