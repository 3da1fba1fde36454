"""A transformers model from a folder or the Hugging Face hub. The network is used only for what is not here yet."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors import SafetensorError

from audiofeat.errors import AudioError, first_line

logger = logging.getLogger(__name__)


class NoNetworkError(AudioError):
    """No other model on the hub could be had either."""


def read_json(source: str, name: str) -> dict[str, Any] | None:
    """One of the model's files; None if it has none of that name."""
    if (path := _local_file(source, name)) is None:
        return None
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise AudioError(f"{path} cannot be read as JSON ({first_line(error)})") from error


def _local_file(source: str, name: str) -> Path | None:
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name if (folder / name).exists() else None
    if folder.is_file():
        raise AudioError("it is a file, and neither a checkpoint's folder nor a model named .onnx")
    try:
        if (known := huggingface_hub.try_to_load_from_cache(source, name)) is not None:
            return Path(known) if isinstance(known, str) else None
        _ask_hub(source, name)
        return Path(huggingface_hub.hf_hub_download(source, name))
    except huggingface_hub.errors.HFValidationError as error:
        raise AudioError("there is no such folder") from error
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except NoNetworkError:
        raise
    except Exception as error:
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        cause = f"the hub answered {status}" if status else first_line(error)
        raise AudioError(f"it is not a folder, and downloading it failed ({cause})") from error


def _ask_hub(source: str, name: str) -> None:
    """With no network, a download would retry for half a minute."""
    url = huggingface_hub.hf_hub_url(source, name)
    try:
        with suppress(huggingface_hub.errors.HfHubHTTPError):
            huggingface_hub.get_hf_file_metadata(url)
    except Exception as error:  # those of its HTTP library, which differs by version
        raise NoNetworkError("it has not been downloaded, and the hub cannot be reached") from error


def pretrained(source: str, unused: tuple[str, ...]) -> Any:
    """The model without a task's head, in float32. Only weights whose names begin as in `unused` may be absent."""
    try:
        try:
            # By its folder, since by name transformers asks the hub for an adapter even with local_files_only.
            model, report = _from_pretrained(str(Path(str(_local_file(source, "config.json"))).parent))
        except (OSError, SafetensorError) as error:
            if Path(source).expanduser().is_dir():
                raise
            _ask_hub(source, "config.json")
            if is_damaged := isinstance(error, SafetensorError):
                logger.warning("The download of %s is cut short or damaged. Downloading it again.", source)
            model, report = _from_pretrained(source, force_download=is_damaged)
    except AudioError:
        raise
    except Exception as error:  # the configuration, the zip reader, the unpickler and safetensors each have their own
        fault = "its weights are cut short or damaged" if isinstance(error, SafetensorError | EOFError) else "it fails"
        raise AudioError(f"{fault} ({first_line(error)})") from error
    faults = {
        "Missing": [name for name in report["missing_keys"] if not name.startswith(unused)],
        "Unexpected": [name for name in report["unexpected_keys"] if re.search(r"\blayers?\.\d", name)],
        "Of another shape": [name for name, *_ in report["mismatched_keys"]],
    }
    for fault, names in faults.items():
        if names:
            raise AudioError(f"its weights do not fit its config.json ({fault}: {min(names)})")
    return model


def _from_pretrained(source: str, **how: Any) -> Any:
    import transformers

    with quiet_loading(), torch.random.fork_rng(devices=[]):
        return transformers.AutoModel.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True, **how
        )


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Without transformers' bars and reports, whose content is checked here. A download keeps its bar."""
    import transformers

    output: Any = transformers.utils.logging
    verbosity = output.get_verbosity()
    output.set_verbosity_error()
    hook = output.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        output.set_verbosity(verbosity)
        output.set_tqdm_hook(hook)
