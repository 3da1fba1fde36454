"""Binning functions: how strongly a token belongs to a bin, given its scaled distance z from the bin's centre.

A new one is a module in this folder, named in `BINNINGS`. It defines `response(z)` in torch, and that function and its
derivative as CUDA expressions: `CUDA_RESPONSE` of `z`, and `CUDA_SLOPE` of `z` and the response `r`.
"""

from histlayer.binning import gaussian, laplacian, triangular

BINNINGS = {
    "gaussian": gaussian,
    "laplacian": laplacian,
    "triangular": triangular,
}
