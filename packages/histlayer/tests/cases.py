"""Inputs for soft_histogram, and comparisons of its outputs and gradients."""

import torch
from histlayer import soft_histogram

NAMES = ("y", "grad_x", "grad_projection", "grad_centers", "grad_widths")
# Of the largest value: the package's promise in fp32, and a few roundings in half precision.
TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def random_inputs(batch=2, tokens=21, features=24, bins=5, dtype=torch.float32, parameter_dtype=torch.float32):
    """x, projection, centers, widths. The projection is exact in the dtype of x, to which the layer would round it."""
    projection = (torch.randn(bins, features) * features**-0.5).to(dtype)
    parameters = (projection, torch.randn(bins) / 3, torch.rand(bins) * 2 - 1)
    return [torch.randn(batch, tokens, features).to(dtype), *(tensor.to(parameter_dtype) for tensor in parameters)]


def upstream_gradient(y):
    """The same uneven gradient for any output of this shape, exact in every dtype."""
    return (torch.randint(-32, 33, y.shape, generator=torch.Generator().manual_seed(1)) / 16).to(y)


def results_of(function, inputs, grad_y=None):
    """The output, then the gradient of each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    y = function(*leaves)
    return [y.detach(), *torch.autograd.grad(y, leaves, upstream_gradient(y) if grad_y is None else grad_y.to(y))]


def run(backend, inputs, grad_y=None, **options):
    on_device = [tensor.to(backend.device) for tensor in inputs]
    return results_of(lambda *leaves: soft_histogram(*leaves, backend=backend.name, **options), on_device, grad_y)


def in_float64(inputs, grad_y=None, **options):
    exact = [tensor.cpu().double() for tensor in inputs]
    return results_of(lambda *leaves: soft_histogram(*leaves, backend="torch", **options), exact, grad_y)


def assert_close(results, expected, tolerance=1e-4):
    for name, result, reference in zip(NAMES[: len(expected)], results, expected, strict=True):
        assert result.shape == reference.shape, name
        error, largest = (result.cpu().double() - reference.cpu()).abs().max(), reference.abs().max().cpu()
        assert error <= tolerance * largest, f"{name} is off by {error:.2e}, and its largest value is {largest:.2e}"


def assert_identical(results, expected):
    for index, (result, reference) in enumerate(zip(results, expected, strict=True)):
        assert torch.equal(result, reference), f"result {index} differs"
