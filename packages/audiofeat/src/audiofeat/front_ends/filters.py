"""Mel filter banks."""

import math

import torch
from torch import Tensor, nn

_SLANEY_LOG_STEP = math.log(6.4) / 27
_BANDS_PER_GROUP = 32


def _slaney_mel(hertz: float) -> float:
    return hertz * 3 / 200 if hertz < 1000 else 15 + math.log(hertz / 1000) / _SLANEY_LOG_STEP


def _triangles(edges: Tensor, bins: Tensor) -> Tensor:
    """(bins, bands) triangles of peak 1: band i rises from edges[i] to edges[i + 1] and falls to edges[i + 2]."""
    widths, offsets = edges.diff(), bins[:, None] - edges
    return torch.minimum(offsets[:, :-2] / widths[:-1], -offsets[:, 2:] / widths[1:]).clamp(min=0)


def _bin_frequencies(fft_size: int, sample_rate: int) -> Tensor:
    return torch.fft.rfftfreq(fft_size, 1 / sample_rate, dtype=torch.float64)


def slaney_filters(bands: int, fft_size: int, sample_rate: int, low: float, high: float) -> Tensor:
    """(bins, bands) triangles of equal area, evenly spaced below 1 kHz and logarithmically above."""
    mels = torch.linspace(_slaney_mel(low), _slaney_mel(high), bands + 2, dtype=torch.float64)
    edges = torch.where(mels < 15, mels * 200 / 3, 1000 * torch.exp((mels - 15) * _SLANEY_LOG_STEP))
    return (_triangles(edges, _bin_frequencies(fft_size, sample_rate)) * 2 / (edges[2:] - edges[:-2])).float()


def kaldi_filters(bands: int, fft_size: int, sample_rate: int, low: float, high: float) -> Tensor:
    """(bins, bands) triangles of peak 1, with straight sides on the scale ln(1 + f / 700)."""
    edges = torch.linspace(math.log1p(low / 700), math.log1p(high / 700), bands + 2, dtype=torch.float64)
    return _triangles(edges, torch.log1p(_bin_frequencies(fft_size, sample_rate) / 700)).float()


class BandPowers(nn.Module):
    """A complex spectrum (batch, frames, bins) -> power (batch, bands, frames), in float32 even under autocast."""

    filters: Tensor

    def __init__(self, filters: Tensor) -> None:
        super().__init__()
        self.register_buffer("filters", filters.T.contiguous(), persistent=False)
        # A group of neighbouring bands covers few bins, so multiplying group by group skips most of the zeros.
        self._groups = []
        for first in range(0, filters.shape[1], _BANDS_PER_GROUP):
            bands = slice(first, first + _BANDS_PER_GROUP)
            covered = filters[:, bands].any(1).nonzero().flatten().tolist() or [0]
            self._groups.append((bands, slice(covered[0], covered[-1] + 1)))

    def forward(self, spectrum: Tensor) -> Tensor:
        with torch.autocast(spectrum.device.type, enabled=False):
            real, imaginary = torch.view_as_real(spectrum).square().unbind(-1)
            power, filters = (real + imaginary).mT, self.filters.float()
            return torch.cat([filters[bands, bins] @ power[..., bins, :] for bands, bins in self._groups], dim=-2)
