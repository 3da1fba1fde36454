"""The public operation."""

import torch
from torch import Tensor

from histlayer import torch_path


def soft_histogram(
    x: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    windows: int = 48,
    eps: float = 1e-6,
    lengths: Tensor | None = None,
    backend: str = "auto",
    binning: str = "gaussian",
) -> Tensor:
    """Soft histograms of `x` (batch, N, D) over `windows` stretches of tokens: (batch, windows * bins)."""
    if lengths is not None:
        lengths = torch.as_tensor(lengths, device=x.device).long()
    return torch_path.histogram(x, projection, centers, widths, windows, eps, lengths, binning)
