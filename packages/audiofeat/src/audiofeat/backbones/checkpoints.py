"""Finding a checkpoint in a folder or on the Hugging Face hub, and loading it as a backbone."""

import errno
import json
import logging
import pickle
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
import safetensors.torch
import torch
from huggingface_hub.errors import OfflineModeIsEnabled, RemoteEntryNotFoundError, StrictDataclassError
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.backbones.importers import IMPORTERS
from audiofeat.backbones.spectrogram import Backbone
from audiofeat.errors import AudioError, WeightsError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_KNOWN_BACKBONES = ("MIT/ast-finetuned-audioset-10-10-0.4593", "google/vit-base-patch16-224", "facebook/dinov2-small")


class DamagedFileError(AudioError):
    """A file that fetching again may mend."""


class _NoNetworkError(AudioError):
    """No other model on the hub could be had either."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def misfit(error: Exception) -> str:
    """Why tensors did not go into a model, on one line."""
    return f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]


def read_weights(path: Path) -> dict[str, Tensor]:
    """The named tensors of a safetensors or torch file. No pickled code is run."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise DamagedFileError(f"{path} is damaged, or holds objects other than tensors") from error
    except Exception as error:  # a cut file fails in the zip reader, the unpickler or the OS, each with its own types
        raise DamagedFileError(f"{path} is cut short or damaged ({first_line(error)})") from error
    if not isinstance(weights, dict) or not all(isinstance(weight, Tensor) for weight in weights.values()):
        raise AudioError(f"{path} is not a state dict of named tensors")
    return weights


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DamagedFileError(f"{path} cannot be read as JSON ({first_line(error)})") from error
    if not isinstance(config, dict):
        raise DamagedFileError(f"{path} does not hold a JSON object")
    return config


def _require_network(name: str, filename: str) -> None:
    """With no network at all, a download would retry for half a minute. Any other failure is left to it."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, filename))
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            is_unreachable = getattr(cause, "errno", None) in (errno.ECONNREFUSED, errno.ENETUNREACH)
            if is_unreachable or isinstance(cause, socket.gaierror | OfflineModeIsEnabled):
                raise _NoNetworkError("it has not been downloaded, and the hub cannot be reached") from error
            cause = cause.__cause__ or cause.__context__


def _download(name: str, filenames: Sequence[str], *, again: bool = False) -> Path:
    for filename in filenames:
        try:
            return Path(huggingface_hub.hf_hub_download(name, filename, force_download=again))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub's client passes on those of its HTTP library, which differs by version
            source = error.__cause__ or error
            status = getattr(getattr(source, "response", None), "status_code", None)
            cause = f"the hub answered {status}" if status else first_line(source)
            raise AudioError(f"it is not a folder, and downloading it failed ({cause})") from error
    raise AudioError(f"the hub has no {' or '.join(filenames)} for it")


def _read(source: str, filenames: Sequence[str], read: Callable[[Path], T]) -> T:
    """Read the first of `filenames` that the folder or hub model has. The network is used only for a missing file."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        for filename in filenames:
            if (folder / filename).is_file():
                return read(folder / filename)
        raise AudioError(f"the folder has no {' or '.join(filenames)}")
    if folder.exists():
        raise AudioError("it is a file, not a checkpoint's folder")
    try:
        huggingface_hub.utils.validate_repo_id(source)
    except ValueError as error:
        raise AudioError("there is no such folder") from error
    held = (huggingface_hub.try_to_load_from_cache(source, filename) for filename in filenames)
    path = next((Path(path) for path in held if isinstance(path, str)), None)
    if path is None:
        _require_network(source, filenames[0])
        path = _download(source, filenames)
    try:
        return read(path)
    except DamagedFileError as error:
        logger.warning("%s. Downloading it again.", error)
        return read(_download(source, [path.name], again=True))


def load_backbone(name_or_folder: StrPath, *, patch_stride: int | None = None) -> Backbone:
    """An AST, ViT or DINOv2 checkpoint as a `Backbone`, in float32 and in training mode like any new module.

    Args:
        name_or_folder: A name on the Hugging Face hub, or a folder with config.json and the weights.
        patch_stride: Bands and frames from one patch to the next. By default an AST's own, and 10 for image models.
    """
    if patch_stride is not None and patch_stride < 1:
        raise AudioError(f"patch_stride must be at least 1, got {patch_stride}")
    source = str(name_or_folder)
    try:
        config = _read(source, ["config.json"], _read_config)
        if (model_type := str(config.get("model_type"))) not in IMPORTERS:
            raise AudioError(f"its model_type is {model_type}, not one of {', '.join(IMPORTERS)}")
        weights = _read(source, _WEIGHT_FILES, read_weights)
        try:
            return Backbone(IMPORTERS[model_type](config, weights), patch_stride)
        except (LookupError, RuntimeError, TypeError, StrictDataclassError) as error:
            raise AudioError(f"its weights do not fit its config.json ({misfit(error)})") from error
    except AudioError as error:
        others = ", ".join(name for name in _KNOWN_BACKBONES if name != source)
        instead = "connect once" if isinstance(error, _NoNetworkError) else f"one of {others}"
        raise WeightsError(
            f'cannot load the backbone "{source}": {error}. '
            f"Give a folder with config.json and model.safetensors, or {instead}."
        ) from error
