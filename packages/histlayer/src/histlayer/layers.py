"""The modules, for sequences of tokens and for feature maps."""

from typing import Any

import torch
from torch import Tensor, nn

from histlayer import torch_path
from histlayer.adaptive import fitted_bins
from histlayer.arguments import Lengths, check_count, check_options, check_tensors, checked_lengths
from histlayer.functional import soft_histogram

TWO_CONVOLUTION_KEYS = {
    "bin_centers_conv.weight": "projection",
    "bin_centers_conv.bias": "centers",
    "bin_widths_conv.weight": "widths",
}


class LearnedBins(nn.Module):
    """What both layers share.

    Attributes:
        projection: (bins, features)
        centers: (bins,)
        widths: (bins,)
    """

    def __init__(self, features: int, bins: int, eps: float, binning: str, backend: str) -> None:
        super().__init__()
        check_count("features", features)
        check_count("bins", bins)
        check_options(eps, binning, backend)
        self.features, self.bins = int(features), int(bins)
        self.eps, self.binning, self.backend = float(eps), binning, backend
        self.projection = nn.Parameter(torch.empty(bins, features))
        self.centers = nn.Parameter(torch.empty(bins))
        self.widths = nn.Parameter(torch.empty(bins))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """PyTorch's default for the paper's two 1x1 convolutions."""
        bound = self.features**-0.5
        nn.init.uniform_(self.projection, -bound, bound)
        nn.init.uniform_(self.centers, -bound, bound)
        nn.init.uniform_(self.widths, -1, 1)

    @torch.no_grad()
    def fit_bins(self, x: Tensor, lengths: Lengths = None, *, coverage: float = 0.5) -> None:
        """Sets centres and widths from a batch like the layer's input, so that every bin is used.

        Each bin then holds the share `coverage` of the batch's tokens within |z| <= 1. The projection is kept.
        """
        tokens = self._real_tokens(x, lengths)
        with torch_path.without_autocast(tokens):
            centers, widths = fitted_bins(torch_path.project(tokens, self.projection), coverage)
        self.centers.copy_(centers)
        self.widths.copy_(widths)

    def _real_tokens(self, x: Tensor, lengths: Lengths) -> Tensor:
        """The whole batch's tokens without padding, (tokens, features)."""
        check_tensors(x, self.projection, self.centers, self.widths)
        counts = checked_lengths(lengths.cpu() if isinstance(lengths, Tensor) else lengths, x)
        tokens = x.flatten(0, 1) if counts is None else x[torch_path.token_mask(counts, x.shape[1])]
        if len(tokens) == 0:
            raise ValueError("the batch is empty, or all padding. Pass a batch of real data.")
        return tokens

    def _histograms(self, x: Tensor, windows: int, lengths: Lengths) -> Tensor:
        return soft_histogram(
            x, self.projection, self.centers, self.widths, windows, self.eps, lengths, self.backend, self.binning
        )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # torch hands each module a copy of the dict, so the caller's is not changed.
        for old, new in TWO_CONVOLUTION_KEYS.items():
            if prefix + old in state_dict:
                value = state_dict.pop(prefix + old)
                # Only axes of size 1 go, so that any other convolution is reported as a size mismatch.
                state_dict[prefix + new] = value.squeeze(tuple(range(getattr(self, new).ndim, value.ndim)))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        names = ("features", "bins", "windows", "eps", "binning", "backend")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class HistogramLayer(LearnedBins):
    """Learned soft histograms of a sequence: (batch, tokens, features) -> (batch, windows * bins).

    By default `windows` is `features / bins`, so that the result can be added to every token. See `soft_histogram`
    for the other arguments.
    """

    def __init__(
        self,
        features: int = 768,
        bins: int = 16,
        windows: int | None = None,
        eps: float = 1e-6,
        binning: str = "gaussian",
        backend: str = "auto",
    ) -> None:
        super().__init__(features, bins, eps, binning, backend)
        if windows is None:
            if features % bins:
                raise ValueError(
                    f"{bins} bins do not divide {features} features. Choose bins that do, or pass windows."
                )
            windows = features // bins
        check_count("windows", windows)
        self.windows = int(windows)

    def forward(self, x: Tensor, lengths: Lengths = None) -> Tensor:
        return self._histograms(x, self.windows, lengths)


class HistogramLayer2d(LearnedBins):
    """Learned soft histograms of a feature map: (batch, features, height, width) -> (batch, bins, rows, columns).

    `windows` is the output size of `adaptive_avg_pool2d`: one number or (rows, columns). The default pools globally.
    """

    def __init__(
        self,
        features: int,
        bins: int = 16,
        windows: int | tuple[int, int] = 1,
        eps: float = 1e-6,
        binning: str = "gaussian",
        backend: str = "auto",
    ) -> None:
        super().__init__(features, bins, eps, binning, backend)
        grid = windows if isinstance(windows, tuple | list) else (windows, windows)
        if len(grid) != 2:
            raise ValueError(f"windows must be one number or (rows, columns); got {windows!r}.")
        for count in grid:
            check_count("windows", count)
        self.windows = (int(grid[0]), int(grid[1]))

    def forward(self, x: Tensor) -> Tensor:
        # The mean over a rectangle is a mean of row means, so each row of pixels goes in as a sequence.
        rows, columns = self.windows
        by_row = self._histograms(self._pixel_rows(x), columns, None).unflatten(0, (x.shape[0], x.shape[2]))
        with torch_path.without_autocast(x):
            pooled = torch_path.pool(torch_path.at_least_fp32(by_row), rows, None)
        return pooled.unflatten(2, (columns, self.bins)).permute(0, 3, 1, 2).contiguous().to(x.dtype)

    def _pixel_rows(self, x: Tensor) -> Tensor:
        """(batch * height, width, features); a view when `x` is channels-last."""
        if x.ndim != 4 or x.shape[1] != self.features or 0 in x.shape[2:]:
            raise ValueError(f"x must be (batch, {self.features} features, height, width); got {tuple(x.shape)}.")
        return x.permute(0, 2, 3, 1).flatten(0, 1)

    def _real_tokens(self, x: Tensor, lengths: Lengths) -> Tensor:
        if lengths is not None:
            raise ValueError("lengths apply to sequences, not to feature maps.")
        return super()._real_tokens(self._pixel_rows(x), None)


@torch.no_grad()
def bin_occupancy(layer: HistogramLayer | HistogramLayer2d, x: Tensor, lengths: Lengths = None) -> Tensor:
    """Each bin's mean share of the real tokens of `x`, (bins,). What the sum lacks of 1 fell into no bin."""
    tokens = layer._real_tokens(x, lengths)
    with torch_path.without_autocast(tokens):
        projected = torch_path.project(tokens, layer.projection)
    return torch_path.memberships(projected, layer.centers, layer.widths, layer.eps, layer.binning).mean(0)
