"""Histogram-based parameter-efficient tuning (Mohammadi et al., arXiv 2504.15214)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from histlayer import HistogramLayer
from histlayer.binning import BINNINGS
from torch import Tensor, nn

from petl_methods.blocks import Site
from petl_methods.errors import TuningError
from petl_methods.method import BlockMethod, Stream
from petl_methods.plan import Plan


@dataclass(frozen=True)
class HPT(BlockMethod):
    """Adds a soft histogram of all an item's tokens to each of them: `x + MHSA(LN x) + H(LN x)`.

    `gated` multiplies H by a learned vector that starts at zero. `start="adaptive"` fits the bins to an example batch.
    """

    name = "hpt"
    aliases: ClassVar[dict[str, dict[str, Any]]] = {"hpt-gated": {"gated": True}}

    bins: int = 16
    shared: bool = True
    gated: bool = False
    binning: str = "gaussian"
    start: Literal["random", "adaptive"] = "random"
    sites: tuple[Site, ...] = ("attention",)
    placement: Literal["parallel", "sequential"] = "parallel"
    eps: float = 1e-6
    stream: Stream = field(default="encoder", kw_only=True)

    def check(self) -> None:
        self.require_positive("bins", "eps")
        if self.binning not in BINNINGS:
            raise TuningError(f"hpt: binning must be one of {', '.join(BINNINGS)}, not {self.binning!r}.")

    @property
    def starts_as_identity(self) -> bool:
        return self.gated

    def add_to(self, plan: Plan) -> None:
        plan.branches_at(
            plan.blocks(self),
            self.sites,
            lambda width: HistogramSummary(width, self),
            shared=self.shared,
            sequential=self.placement == "sequential",
            mixes_tokens=True,
        )


class HistogramSummary(nn.Module):
    def __init__(self, width: int, method: HPT) -> None:
        super().__init__()
        if width % method.bins:
            fitting = ", ".join(str(bins) for bins in range(2, 65) if width % bins == 0)
            raise TuningError(f"hpt: {method.bins} bins do not divide the model's width, {width}. These do: {fitting}.")
        self.histogram = HistogramLayer(width, method.bins, eps=method.eps, binning=method.binning)
        self.gate = nn.Parameter(torch.zeros(width)) if method.gated else None
        self.wants_example = method.start == "adaptive"

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """(batch, tokens, width) -> (batch, 1, width)"""
        summary = self.histogram(x, lengths)
        return (summary if self.gate is None else summary * self.gate)[:, None]

    def start_from(self, tokens: Tensor) -> None:
        self.histogram.fit_bins(tokens[None])
