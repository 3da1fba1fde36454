"""Float32 matrix products through oneDNN, for inference on a CPU.

torch gives them to MKL, which is slower on AMD's processors.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from petl_methods.experiment.training import Placement
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def fast_products(placement: Placement) -> AbstractContextManager[Any]:
    """Within it, on this thread, results are the same to rounding. No module changes, so every tuning works."""
    has_wide_vectors = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return OneDnn() if has_wide_vectors and placement.device.type == "cpu" and not placement.bf16 else nullcontext()


class OneDnn(TorchFunctionMode):
    """Gives no gradients, and takes no parameter to change while it lasts."""

    def __init__(self) -> None:
        super().__init__()
        self._replacements: dict[object, Callable[..., Tensor]] = {
            F.linear: self._linear,
            F.conv1d: self._convolution,
            F.gelu: _gelu,
        }
        self._packed: dict[Tensor, Tensor] = {}

    def __exit__(self, *error: Any) -> None:
        self._packed.clear()  # This object is in a cycle, and its copies of the weights would wait for the collector.
        super().__exit__(*error)

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        replacement = self._replacements.get(function)
        if replacement and not kwargs and args[0].dtype == torch.float32 and args[0].ndim == 3:
            return replacement(*args)
        return function(*args, **kwargs or {})

    def _linear(self, tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        # A weight that a tuning computes is new at every call, so only parameters are laid out once and kept.
        if isinstance(weight, nn.Parameter):
            if weight not in self._packed:
                self._packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, tokens.shape[:2].numel())
            weight = self._packed[weight]
        return torch.ops.mkldnn._linear_pointwise(tokens, weight, bias, "none", [], "")

    def _convolution(self, features: Tensor, weight: Tensor, bias: Tensor | None = None, *options: Any) -> Tensor:
        """A short, dense one with its channels last, which is faster and is the layout of tokens."""
        match options:
            case ((stride,), (padding,), (1,), 1) if weight.shape[2] <= 3 and isinstance(weight, nn.Parameter):
                if weight not in self._packed:
                    self._packed[weight] = _channels_last(weight)
                return F.conv2d(_channels_last(features), self._packed[weight], bias, (1, stride), (0, padding))[
                    :, :, 0
                ]
        return F.conv1d(features, weight, bias, *options)


def _channels_last(values: Tensor) -> Tensor:
    return values.mT.contiguous()[:, None].permute(0, 3, 1, 2)


def _gelu(values: Tensor) -> Tensor:
    """Only a contiguous tensor gets the fast kernel."""
    return F.gelu(values.mT).mT if values.mT.is_contiguous() else F.gelu(values)
