"""Reading a bare file of weights, which is how PaSST is published."""

import pickle
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from audiofeat.errors import AudioError, first_line


class DamagedFileError(AudioError):
    """A file that fetching again may mend."""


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
