"""The public operation: checks its arguments and hands them to a back end."""

from torch import Tensor

from histlayer import cpu_path, torch_path
from histlayer.arguments import Lengths, check_count, check_options, check_tensors, checked_lengths
from histlayer.kernel import ops, program


def soft_histogram(
    x: Tensor,
    projection: Tensor,
    centers: Tensor,
    widths: Tensor,
    windows: int = 48,
    eps: float = 1e-6,
    lengths: Lengths = None,
    backend: str = "auto",
    binning: str = "gaussian",
) -> Tensor:
    """Soft histograms of the tokens of `x`, one for each of `windows` stretches of the sequence.

    `eps` must be at least 1e-20. Autocast is ignored, since casting an fp32 `x` would cost more than the layer. `vmap`
    maps over `lengths` too if it is a tensor. The gradients of frozen inputs and parameters are not computed.

    Args:
        x: (batch, tokens, features).
        projection: (bins, features). Bin b sees z = (x . projection[b] + centers[b]) * widths[b].
        centers: (bins,).
        widths: (bins,).
        windows: how many histograms, over the windows of `adaptive_avg_pool1d`. It may exceed the tokens.
        eps: added to the sum of a token's responses before dividing by it.
        lengths: (batch,) counts of real tokens, which come before the padding. An item of length 0 gives zeros.
        backend: "torch", "cuda" (the fused kernel, or an error) or "auto" (the kernel where it applies).
        binning: "gaussian", "laplacian" or "triangular".

    Returns:
        (batch, windows * bins), window after window, in the dtype of `x`.
    """
    check_tensors(x, projection, centers, widths)
    check_count("windows", windows)
    check_options(eps, binning, backend)
    lengths = checked_lengths(lengths, x)
    if backend == "cuda" or (backend == "auto" and x.device.type == program.DEVICE_TYPE):
        # Imported late because it loads torch's compiler, a second or two that CPU users need not wait.
        from histlayer.kernel.selection import use_kernel

        if use_kernel(x, projection, centers, widths, windows, binning, required=backend == "cuda"):
            return ops.forward(x, projection, centers, widths, lengths, windows, eps, binning)[0]
    path = cpu_path if cpu_path.applies(x) else torch_path
    return path.histogram(x, projection, centers, widths, windows, eps, lengths, binning)
