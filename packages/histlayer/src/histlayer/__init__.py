"""A fast, differentiable histogram layer for PyTorch."""

from histlayer.functional import soft_histogram
from histlayer.layers import HistogramLayer

__all__ = ["HistogramLayer", "soft_histogram"]
