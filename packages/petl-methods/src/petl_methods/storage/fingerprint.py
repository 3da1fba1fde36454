"""Recognising a backbone by its frozen tensors, on any device and in any precision.

A hash of the values would change when they are cast to bf16, so a few numbers per tensor are kept and compared.
"""

import hashlib
import json
from collections.abc import Mapping

import torch
from torch import Tensor

_SAMPLES = 8
_GOLDEN_RATIO = 0.6180339887498949
# Fractions of a tensor's length. Irrational steps do not fall into step with its rows.
_POSITIONS = [index * _GOLDEN_RATIO % 1 for index in range(_SAMPLES)]
_HALF_PRECISION = 2.0**-7
_SINGLE_PRECISION = 1e-5
_SMALLEST_FP16 = 2.0**-24


def structure(tensors: Mapping[str, Tensor]) -> str:
    """A digest of the names and shapes."""
    shapes = sorted((name, list(tensor.shape)) for name, tensor in tensors.items())
    return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()


@torch.no_grad()
def measure(tensors: Mapping[str, Tensor]) -> Tensor:
    """For each tensor in order of name, its mean magnitude and then a few of its values: (tensors, 1 + samples)."""
    rows = torch.zeros(len(tensors), 1 + _SAMPLES)
    for row, name in zip(rows, sorted(tensors), strict=True):
        values = tensors[name].flatten()
        if len(values):
            row[0] = values.float().abs().mean()
            row[1:] = values[[int(position * len(values)) for position in _POSITIONS]]
    return rows


def differing(saved: Tensor, tensors: Mapping[str, Tensor]) -> list[str]:
    """Names of the tensors that differ from the `saved` measures by more than rounding explains."""
    found = measure(tensors)
    rounded = _fits_half_precision(saved) | _fits_half_precision(found)
    tolerance = torch.where(rounded, _HALF_PRECISION, _SINGLE_PRECISION)[:, None].repeat(1, 1 + _SAMPLES)
    # A mean also depends on the order in which the device sums.
    tolerance[:, 0] = _HALF_PRECISION
    # Written so that infinities equal themselves and a NaN on one side only differs.
    same = ((found - saved).abs() <= tolerance * saved.abs() + _SMALLEST_FP16) & saved.isfinite()
    same |= torch.isclose(found, saved, rtol=0, atol=0, equal_nan=True)
    return [name for name, row in zip(sorted(tensors), same, strict=True) if not row.all()]


def _fits_half_precision(rows: Tensor) -> Tensor:
    values = rows[:, 1:]
    return (values.bfloat16() == values).all(1) | (values.half() == values).all(1)
