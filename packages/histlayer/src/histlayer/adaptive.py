"""Adaptive binning: centres and widths from a batch of data."""

import torch
from torch import Tensor


def fitted_bins(projected: Tensor, coverage: float) -> tuple[Tensor, Tensor]:
    """Centres and widths, each (bins,), for the projections (tokens, bins) of real tokens.

    Bin b sits at quantile (b + 1/2) / bins of its own projection and reaches (|z| <= 1) the nearest `coverage` of the
    tokens. Staggering keeps bins apart even when their projections are alike.
    """
    if not 0 < coverage <= 1:
        raise ValueError(f"coverage is a share of the tokens, above 0 and at most 1; got {coverage}.")
    if not projected.isfinite().all():
        raise ValueError("cannot fit bins to a batch that holds NaN or infinite values.")
    tokens, bins = projected.shape
    if tokens < 2 or (projected == projected[0]).all():
        raise ValueError("cannot fit bins to a batch whose tokens are all alike. Pass a batch of real data.")
    index = torch.arange(bins, device=projected.device)
    rank = (2 * index + 1) * tokens // (2 * bins)
    # Count from the other end where a projection runs against the first, or mirrored bins would coincide.
    deviation = projected - projected.mean(0)
    rank = torch.where((deviation * deviation[:, :1]).sum(0) < 0, tokens - 1 - rank, rank)
    location = projected.sort(0).values[rank, index]

    distance = (projected - location).abs()
    reach = distance.kthvalue(max(1, round(coverage * tokens)), dim=0).values
    # Repeated tokens (silence) can fill the whole share at distance zero, give or take rounding.
    mean_distance = distance.mean(0)
    reach = torch.where(reach > 1e-3 * mean_distance, reach, mean_distance)
    return -location, torch.where(reach > 0, 1 / reach, 1.0)
