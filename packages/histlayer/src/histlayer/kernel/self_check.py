"""Compares a freshly compiled variant with the torch path, before any result of it is trusted."""

import copy

import torch

from histlayer import torch_path
from histlayer.kernel import launcher, program

# Of the largest value. Half precision rounds the output, and the gradient of the projections on the way back.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def disagreement(variant: program.Variant, device: torch.device) -> str:
    """What the variant gets wrong on a small padded batch of full and partial tiles; empty if nothing."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int, scale: float = 1.0) -> torch.Tensor:
        # Eighths are exact in every dtype and so are their dot products: rounding cannot tip z over a binning's kink.
        return (torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu") * 8).round() / 8 * scale

    bins, features, windows, eps = program.MAX_BINS, variant.warps * program.SLICE, 3, 1e-3
    inputs = [draw(2, 40, features), draw(bins, features, scale=1 / 32), draw(bins, scale=0.25), draw(bins)]
    lengths, grad_y = torch.tensor([40, 19], device="cpu"), draw(2, windows * bins)

    x, grad = (tensor.to(device, variant.element) for tensor in (inputs[0], grad_y))
    projection, centers, widths = (tensor.to(device, variant.parameter) for tensor in inputs[1:])
    others = (projection, centers, widths, lengths.to(device))
    compiled = copy.copy(program.load(variant, device))
    compiled.resident_blocks = dict.fromkeys(compiled.resident_blocks, 2)  # so that each block walks several tiles
    y, projected = launcher.forward(compiled, x, *others, windows, eps)
    grad_x, totals = launcher.backward(compiled, grad, x, projected, *others, eps, True, True)
    results = (y, grad_x, *launcher.unpack_totals(totals, projection, True))

    x, projection, centers, widths = (tensor.requires_grad_() for tensor in inputs)
    y = torch_path.histogram(x, projection, centers, widths, windows, eps, lengths, variant.binning)
    references = (y.detach(), *torch.autograd.grad(y, inputs, grad_y))

    tolerance = max(TOLERANCES[variant.element], TOLERANCES[variant.parameter])
    names = ("output", *(f"gradient of {name}" for name in ("x", "projection", "centers", "widths")))
    for name, result, reference in zip(names, results, references, strict=True):
        assert result is not None
        error = float((result.cpu().double() - reference).abs().max() / reference.abs().max())
        if not error <= tolerance:
            return f"its {name} differs from the torch path's by {error:.1e} of the largest value"
    return ""
