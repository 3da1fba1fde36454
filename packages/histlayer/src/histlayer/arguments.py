"""Checks of what callers pass, so that both back ends refuse the same things in the same words."""

import math
from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor

from histlayer.binning import BINNINGS

BACKENDS = ("auto", "torch", "cuda")
# Where a token misses every bin its gradient is divided by eps, which must not overflow fp32.
SMALLEST_EPS = 1e-20

Lengths = Tensor | Sequence[int] | None


def check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, Integral, torch.SymInt)) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1; got {value!r}.")


def check_options(eps: float, binning: str, backend: str) -> None:
    if not SMALLEST_EPS <= eps < math.inf:
        raise ValueError(f"eps must be finite and at least {SMALLEST_EPS}; got {eps!r}.")
    if binning not in BINNINGS:
        raise ValueError(f"unknown binning {binning!r}. Choose from {', '.join(BINNINGS)}.")
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}. Choose from {', '.join(BACKENDS)}.")


def check_tensors(x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor) -> None:
    if projection.ndim != 2 or 0 in projection.shape or not centers.shape == widths.shape == projection.shape[:1]:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (projection, centers, widths))
        raise ValueError(f"projection, centers and widths must be (bins, features), (bins,) and (bins,); got {shapes}.")
    if x.ndim != 3 or x.shape[2] != projection.shape[1]:
        raise ValueError(f"x must be (batch, tokens, {projection.shape[1]} features); got {tuple(x.shape)}.")
    if x.shape[1] == 0:
        raise ValueError(f"x has no tokens to count; got {tuple(x.shape)}.")
    for name, tensor in (("x", x), ("projection", projection), ("centers", centers), ("widths", widths)):
        if not tensor.is_floating_point():
            raise ValueError(f"{name} must be floating point; got {tensor.dtype}.")
        if tensor.device != x.device:
            raise ValueError(f"x is on {x.device} but {name} is on {tensor.device}. Move both to one device.")


def checked_lengths(lengths: Lengths, x: Tensor) -> Tensor | None:
    """`lengths` as int64 (batch,) beside `x`. Their values are checked only where that needs no wait for a GPU."""
    if lengths is None:
        return None
    counts = lengths if isinstance(lengths, Tensor) else torch.tensor(lengths, device="cpu")
    items, tokens = x.shape[:2]
    if counts.shape != (items,) or counts.is_floating_point() or counts.dtype == torch.bool:
        raise ValueError(
            f"lengths must be {items} integers, one per item; got {counts.dtype} of shape {tuple(counts.shape)}. "
            "For a mask of real tokens that come first, pass mask.sum(1)."
        )
    counts = counts.long()
    if counts.device.type == "cpu" and not torch.compiler.is_compiling():
        values = torch.func.debug_unwrap(counts)  # under vmap, those of all its calls at once
        impossible = values[(values < 0) | (values > tokens)]
        if len(impossible):
            raise ValueError(f"lengths count tokens, so they run from 0 to {tokens}; got {int(impossible[0])}.")
    return counts.to(x.device)
