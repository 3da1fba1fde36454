"""Binning functions: how strongly a token belongs to a bin, given its scaled distance z from the bin's centre.

A new one is a module in this folder, named in `BINNINGS`. It defines the function and its derivative, given the
response `r`, in torch (`response(z)`, `slope(z, r)`) and as CUDA expressions (`CUDA_RESPONSE`, `CUDA_SLOPE`).
"""

from histlayer.binning import gaussian, laplacian, triangular

BINNINGS = {
    "gaussian": gaussian,
    "laplacian": laplacian,
    "triangular": triangular,
}
