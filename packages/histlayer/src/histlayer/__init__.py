"""A fast, differentiable histogram layer for PyTorch."""

from histlayer.functional import soft_histogram
from histlayer.layers import HistogramLayer, HistogramLayer2d, bin_occupancy

__all__ = ["HistogramLayer", "HistogramLayer2d", "bin_occupancy", "soft_histogram"]
