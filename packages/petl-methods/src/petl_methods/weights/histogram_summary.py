"""HPT's weights."""

import torch
from histlayer import HistogramLayer
from torch import Tensor, nn

from petl_methods.errors import TuningError


class HistogramSummary(nn.Module):
    def __init__(self, width: int, bins: int, *, eps: float, binning: str, gated: bool, adaptive: bool) -> None:
        super().__init__()
        if width % bins:
            fitting = ", ".join(str(count) for count in range(2, 65) if width % count == 0)
            raise TuningError(f"hpt: {bins} bins do not divide the model's width, {width}. These do: {fitting}.")
        self.histogram = HistogramLayer(width, bins, eps=eps, binning=binning)
        self.gate = nn.Parameter(torch.zeros(width)) if gated else None
        self.wants_example = adaptive

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """(batch, tokens, width) -> (batch, 1, width)"""
        summary = self.histogram(x, lengths)
        return (summary if self.gate is None else summary * self.gate)[:, None]

    def start_from(self, tokens: Tensor) -> None:
        self.histogram.fit_bins(tokens[None])
