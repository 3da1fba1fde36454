"""The modules."""

import torch
from torch import Tensor, nn

from histlayer import torch_path
from histlayer.adaptive import fitted_bins
from histlayer.functional import soft_histogram


class HistogramLayer(nn.Module):
    """(batch, N, features) -> (batch, windows * bins); `windows` defaults to `features / bins`."""

    def __init__(
        self,
        features: int = 768,
        bins: int = 16,
        windows: int | None = None,
        eps: float = 1e-6,
        binning: str = "gaussian",
        backend: str = "auto",
    ) -> None:
        super().__init__()
        if windows is None:
            if features % bins:
                raise ValueError(
                    f"{bins} bins do not divide {features} features. Choose bins that do, or pass windows."
                )
            windows = features // bins
        self.features, self.bins, self.windows = features, bins, windows
        self.eps, self.binning, self.backend = eps, binning, backend
        self.projection = nn.Parameter(torch.empty(bins, features))
        self.centers = nn.Parameter(torch.empty(bins))
        self.widths = nn.Parameter(torch.empty(bins))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.features**-0.5
        nn.init.uniform_(self.projection, -bound, bound)
        nn.init.uniform_(self.centers, -bound, bound)
        nn.init.uniform_(self.widths, -1, 1)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return soft_histogram(
            x, self.projection, self.centers, self.widths, self.windows, self.eps, lengths, self.backend, self.binning
        )

    @torch.no_grad()
    def fit_bins(self, x: Tensor, lengths: Tensor | None = None, *, coverage: float = 0.5) -> None:
        with torch_path.without_autocast(x):
            projected = torch_path.project(x, self.projection)
        if lengths is not None:
            projected = projected[torch_path.token_mask(torch.as_tensor(lengths, device=x.device), x.shape[1])]
        centers, widths = fitted_bins(projected.reshape(-1, self.bins), coverage)
        self.centers.copy_(centers)
        self.widths.copy_(widths)
