"""Histogram-based parameter-efficient tuning (Mohammadi et al., arXiv 2504.15214)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from petl_methods.blocks.parts import Site
from petl_methods.errors import TuningError
from petl_methods.method import BlockMethod, Stream

if TYPE_CHECKING:
    from petl_methods.plan import Plan


@dataclass(frozen=True)
class HPT(BlockMethod):
    """Adds a soft histogram of all an item's tokens to each of them: `x + MHSA(LN x) + H(LN x)`.

    `gated` multiplies H by a learned vector that starts at zero. `start="adaptive"` fits the bins to an example batch.

    In a post-norm model such as BERT, H reads what the sublayer reads. On Swin's windows it needs `sites="mlp"`. It
    cannot read padding from a flex-attention mask. If your own code passes a causal mask, it raises at the first
    uncompiled call.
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
        if self.binning == HPT.binning:
            return
        from histlayer.binning import BINNINGS

        if self.binning not in BINNINGS:
            raise TuningError(f"hpt: binning must be one of {', '.join(BINNINGS)}, not {self.binning!r}.")

    @property
    def starts_as_identity(self) -> bool:
        return self.gated

    def add_to(self, plan: "Plan") -> None:
        from petl_methods.weights.histogram_summary import HistogramSummary

        plan.branches_at(
            plan.blocks(self),
            self.sites,
            lambda width: HistogramSummary(
                width,
                self.bins,
                eps=self.eps,
                binning=self.binning,
                gated=self.gated,
                adaptive=self.start == "adaptive",
            ),
            shared=self.shared,
            sequential=self.placement == "sequential",
            mixes_tokens=True,
        )
