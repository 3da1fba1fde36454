"""The paper's formulation, written plainly: the benchmark's baseline and the tests' oracle."""

import torch
from torch import Tensor, nn


class TwoConvolutions(nn.Module):
    """(batch, N, features) -> (batch, N, windows * bins), the same histograms at every token."""

    def __init__(self, features: int, bins: int, windows: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.bin_centers_conv = nn.Conv1d(features, bins, 1)
        self.bin_widths_conv = nn.Conv1d(bins, bins, 1, groups=bins, bias=False)
        self.pool = nn.AdaptiveAvgPool1d(windows)
        self.eps = eps

    def histograms(self, x: Tensor) -> Tensor:
        """(batch, windows * bins), before they are repeated."""
        response = torch.exp(-(self.bin_widths_conv(self.bin_centers_conv(x.transpose(1, 2))) ** 2))
        shares = response / (response.sum(1, keepdim=True) + self.eps)
        return self.pool(shares).transpose(1, 2).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.histograms(x)[:, None].expand(-1, x.shape[1], -1)
