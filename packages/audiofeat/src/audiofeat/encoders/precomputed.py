"""Embeddings that the user has made already: a `.npy` per clip."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from audiofeat.audio.arrays import numbers_of
from audiofeat.audio.files import AUDIO_SUFFIXES, StrPath
from audiofeat.backbones.backbone import identity_of
from audiofeat.encoders.encoder import Encoder, average_into
from audiofeat.errors import AudioError, first_line
from audiofeat.settings import EncoderSettings

MAX_VALUES = 2**26


class PrecomputedEncoder(Encoder):
    """Reads arrays of shape (positions, width) or (width,). The audio itself need not exist."""

    @staticmethod
    def accepts(name: str) -> bool:
        return name == "precomputed"

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        if settings.output not in ("sequence", "scene"):
            raise AudioError(f'precomputed embeddings give "sequence" or "scene", not "{settings.output}"')
        self.folder = Path(settings.folder or ".").expanduser()
        if not self.folder.is_dir():
            raise AudioError(f"{self.folder}: there is no such folder of precomputed embeddings")
        self._example, self.width = self._first_width()
        self._positions = 1 if settings.output == "scene" else settings.positions
        self.identity = identity_of("precomputed", {"width": self.width, "positions": self._positions})

    def _first_width(self) -> tuple[Path, int]:
        cause = ""
        # `rglob` does not enter linked sub-folders, and `glob` does.
        for path in sorted(self.folder.rglob("[!.]*.npy")) or sorted(self.folder.glob("*/[!.]*.npy")):
            try:
                return path, _mapped(path).shape[1]
            except AudioError as error:
                cause = cause or f" ({error})"
        raise AudioError(f"{self.folder} holds no usable .npy file{cause}. Save one array for each clip.")

    def sources(self, paths: Sequence[StrPath]) -> list[str]:
        sources = [self._source(Path(path)) for path in paths]
        owners: dict[str, StrPath] = {}
        for path, source in zip(paths, sources, strict=True):
            owner = owners.setdefault(source, path)
            if owner != path and os.path.realpath(owner) != os.path.realpath(path) and Path(source).exists():
                raise AudioError(
                    f"{owner} and {path} would both read {source}. "
                    "Put their embeddings in sub-folders named like those of the clips."
                )
        return sources

    def _source(self, clip: Path) -> str:
        """For x/dev/a.wav, the first that exists of x/dev/a.npy, dev/a.npy and a.npy below the folder, or a.wav.npy."""
        if clip.suffix == ".npy" and clip.is_file():
            return str(clip)
        stem = clip.stem if clip.suffix.lower() in {*AUDIO_SUFFIXES, ".npy"} else clip.name
        parents = Path(os.path.normpath(clip.absolute())).parts[1:-1]
        for first in range(len(parents) + 1):
            for name in (stem, clip.name):
                if (candidate := self.folder.joinpath(*parents[first:], f"{name}.npy")).is_file():
                    return str(candidate)
        return str(self.folder / f"{stem}.npy")

    def check_source(self, source: str) -> None:
        """Nothing to gain: reading a file is as quick as checking it."""

    def embed_source(self, source: str) -> Tensor:
        return self._embed(_mapped(source), source)

    def embed_array(self, values: ArrayLike, sample_rate: int | None = None) -> Tensor:
        if sample_rate is not None:
            raise AudioError("this encoder takes precomputed embeddings, not audio, so it has no use for a sample_rate")
        return self._embed(_as_rows(numbers_of(values), "the array"), "the array")

    def _embed(self, array: NDArray[np.generic], source: str) -> Tensor:
        if array.shape[1] != self.width:
            raise AudioError(
                f"{source}: embeddings of width {array.shape[1]}, but {self._example} has {self.width} "
                "(each array is positions x width)"
            )
        rows = torch.from_numpy(np.array(array, np.float64)).float()
        if not rows.isfinite().all():
            raise AudioError(f"{source}: NaN or infinite values")
        return average_into([rows], len(rows), self._positions)


def _mapped(path: StrPath) -> NDArray[np.generic]:
    """(positions, width), checked without reading its values."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror}") from error
    except (ValueError, EOFError) as error:
        raise AudioError(f"{path}: not a whole .npy file of numbers ({first_line(error)})") from error
    return _as_rows(array, path)


def _as_rows(array: NDArray[np.generic], path: StrPath) -> NDArray[np.generic]:
    # Models often leave a batch axis of one in front.
    is_one_clip = array.ndim in (1, 2) or (array.ndim == 3 and len(array) == 1)
    if array.dtype.kind not in "fiub" or not is_one_clip or not array.size:
        raise AudioError(f"{path}: expected numbers of shape (positions, width), got {array.dtype} {array.shape}")
    if array.size > MAX_VALUES:
        raise AudioError(f"{path}: {array.size:,} values, and the limit is {MAX_VALUES:,}")
    return array.reshape(-1, array.shape[-1])
