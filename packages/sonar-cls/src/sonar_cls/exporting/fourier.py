"""Fourier transforms as matrix products, for tracing.

ONNX's own DFT is missing from many runtimes, and onnxruntime's is slow and inexact unless the size is a power of two.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _unfold(samples: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """By slices. `unfold` itself is exported as a gather, with an index for every sample of every frame."""
    if samples.ndim != 2 or dimension not in (1, -1):
        return samples.unfold(dimension, size, step)
    frames, pieces = 1 + (samples.shape[1] - size) // step, -(-size // step)
    needed = (frames + pieces - 1) * step
    blocks = F.pad(samples[:, :needed], (0, max(0, needed - samples.shape[1]))).unflatten(1, (-1, step))
    return torch.cat([blocks[:, piece : piece + frames, : size - piece * step] for piece in range(pieces)], dim=2)


def _rfft(frames: Tensor, size: int | None = None) -> Tensor:
    """One step of Cooley and Tukey's: at 2,048 points a single product would need a basis of 17 MB, and this 0.5."""
    size = size or frames.shape[-1]
    rows = max(each for each in range(1, math.isqrt(size) + 1) if size % each == 0)
    columns = size // rows
    kept = columns // 2 + 1
    inner = np.exp(-2j * np.pi * np.outer(np.arange(rows), np.arange(rows)) / rows)
    bins = np.arange(rows)[:, None, None] + rows * np.arange(kept)
    outer = np.exp(-2j * np.pi * (bins * np.arange(columns)[:, None] % size) / size)
    first = np.stack([inner.real, inner.imag], axis=1).reshape(2 * rows, rows)
    second = np.stack([outer, 1j * outer], axis=1).view(np.float64).reshape(rows, 2 * columns, 2 * kept)

    grid = F.pad(frames, (0, size - frames.shape[-1])).reshape(-1, rows, columns)
    halfway = (torch.from_numpy(first.astype(np.float32)) @ grid).reshape(-1, rows, 2 * columns).transpose(0, 1)
    spectra = (halfway @ torch.from_numpy(second.astype(np.float32))).unflatten(2, (kept, 2)).permute(1, 2, 0, 3)
    return torch.view_as_complex(spectra.reshape(*frames.shape[:-1], kept * rows, 2)[..., : size // 2 + 1, :])


def _stft(waveforms: Tensor, size: int, *, hop_length: int, window: Tensor, **defaults: Any) -> Tensor:
    mirrored = F.pad(waveforms[:, None], (size // 2, size // 2), mode="reflect")[:, 0]
    return _rfft(_unfold(mirrored, 1, size, hop_length) * window, size).mT


_STAND_INS: dict[Any, Callable[..., Tensor]] = {torch.stft: _stft, torch.fft.rfft: _rfft, Tensor.unfold: _unfold}


class FourierByProducts(TorchFunctionMode):
    """Inside it, the calls that the front ends make give the same values by other means."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _STAND_INS.get(func, func)(*args, **kwargs or {})
