"""Float32 matrix products through oneDNN, for inference on a CPU.

torch gives them to MKL, which is slower on AMD's processors.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from petl_methods.experiment.training import Placement
from torch import Tensor
from torch.overrides import TorchFunctionMode


def fast_products(placement: Placement) -> AbstractContextManager[Any]:
    """Within it, on this thread, results are the same to rounding. No module changes, so every tuning works."""
    has_wide_vectors = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return OneDnn() if has_wide_vectors and placement.device.type == "cpu" and not placement.bf16 else nullcontext()


class OneDnn(TorchFunctionMode):
    """Gives no gradients."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        replacement = _REPLACEMENTS.get(function)
        if replacement and not kwargs and args[0].dtype == torch.float32 and args[0].ndim == 3:
            return replacement(*args)
        return function(*args, **kwargs or {})


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(tokens, weight, bias, "none", [], "")


def _convolution(features: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any) -> Tensor:
    """A short, dense one as a single product, which also leaves its output in the layout of tokens."""
    match options:
        case ((stride,), (padding,), (1,), 1) if weight.shape[2] <= 3:
            frames = F.pad(features.mT, (0, 0, padding, padding)).unfold(1, weight.shape[2], stride)
            return _linear(frames.mT.flatten(2), weight.mT.flatten(1), bias).mT
    return F.conv1d(features, weight, bias, *options)


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Tensor]] = {F.linear: _linear, F.conv1d: _convolution}
