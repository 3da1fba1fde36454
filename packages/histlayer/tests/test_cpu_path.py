"""The torch path's shortcut for large fp32 batches on a CPU."""

import pytest
import torch
from cases import assert_close, in_float64, random_inputs, results_of
from histlayer import cpu_path, cpu_projection, soft_histogram
from histlayer.binning import BINNINGS
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def large_inputs(batch=3, tokens=457, features=768, bins=5):
    inputs = random_inputs(batch, tokens, features, bins)
    assert cpu_path.applies(inputs[0])
    return inputs


@pytest.mark.parametrize(
    "shape", [(3, 457, 768, 16), (2, 1024, 512, 1), (1, 9, 2**17, 3), (1100, 1, 1001, 40)], ids=str
)
@pytest.mark.parametrize("onednn", [True, False])
def test_it_matches_float64(shape, onednn, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", onednn)
    inputs = large_inputs(*shape)
    results = results_of(lambda *leaves: soft_histogram(*leaves, 7, 0.1), inputs)
    assert_close(results, in_float64(inputs, windows=7, eps=0.1))


@pytest.mark.parametrize("binning", BINNINGS)
@pytest.mark.parametrize("filler", [3e38, torch.nan, torch.inf])
def test_padding_reaches_neither_the_output_nor_any_gradient(binning, filler):
    inputs, options = large_inputs(), {"windows": 48, "eps": 0.1, "lengths": [457, 0, 30], "binning": binning}
    expected = in_float64(inputs, **options)
    inputs[0][1], inputs[0][2, 30:] = filler, filler
    results = results_of(lambda *leaves: soft_histogram(*leaves, **options), inputs)
    assert_close(results, expected)
    assert not results[1][2, 30:].any()


def test_nan_in_a_real_token_shows_in_its_item_and_in_the_projections_gradient():
    inputs = large_inputs()
    inputs[0][1, 4, 7] = torch.nan
    y, _, grad_projection, *_ = results_of(lambda *leaves: soft_histogram(*leaves, lengths=[9, 9, 9]), inputs)
    assert y.isnan().any(1).tolist() == [False, True, False]
    assert grad_projection.isnan().any()


def test_one_window_over_a_long_silence_loses_no_precision():
    x, *parameters = large_inputs(1, 2**17, 8)
    y = soft_histogram(torch.zeros_like(x), *parameters, 1)
    torch.testing.assert_close(y, soft_histogram(torch.zeros(1, 1, 8), *parameters, 1), rtol=1e-5, atol=0)


def leaves_of(inputs):
    return [tensor.detach().requires_grad_() for tensor in inputs]


def second_order(function, inputs):
    leaves = leaves_of(inputs)
    gradients = torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=True)
    return torch.autograd.grad(sum(gradient.square().sum() for gradient in gradients), leaves)


def forward_mode(function, inputs):
    x, *parameters = inputs
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(tensor, tensor.flip(0)) for tensor in parameters]
        return [forward_ad.unpack_dual(function(x, *duals)).tangent]


def forward_mode_over_backward(function, inputs):
    leaves = leaves_of(inputs)
    y = function(*leaves)
    with forward_ad.dual_level():
        gradients = torch.autograd.grad(y, leaves, forward_ad.make_dual(y.detach(), y.detach().square()))
        return [forward_ad.unpack_dual(gradient).tangent for gradient in gradients]


def batched_gradients(function, inputs):
    leaves = leaves_of(inputs)
    y = function(*leaves)
    return torch.autograd.grad(y, leaves, torch.stack([y, y.square()]).detach(), is_grads_batched=True)


def backward_twice(function, inputs):
    leaves = leaves_of(inputs)
    y = function(*leaves).mul_(2)
    y.square().sum().backward(retain_graph=True)
    y.square().sum().backward()
    return [leaf.grad for leaf in leaves]


def transformed(function, inputs):
    return [torch.func.grad(lambda x: function(x, *inputs[1:]).square().sum())(inputs[0])]


def checkpointed(function, inputs):
    return results_of(lambda *leaves: checkpoint(function, *leaves, use_reentrant=False), inputs)


def compiled(function, inputs):
    torch.compiler.reset()
    return [torch.compile(function, fullgraph=True, backend="eager")(*inputs)]


def under_autocast(function, inputs):
    with torch.autocast("cpu"):
        return results_of(function, inputs)


def in_inference(function, inputs):
    with torch.inference_mode():
        return [function(*inputs)]


USES = [second_order, forward_mode, forward_mode_over_backward, batched_gradients, backward_twice, transformed]


@pytest.mark.parametrize("use", [*USES, checkpointed, compiled, under_autocast, in_inference])
@pytest.mark.parametrize("padded", [False, True])
def test_it_gets_in_the_way_of_none_of_torchs_modes(use, padded):
    inputs, lengths = large_inputs(), torch.tensor([457, 3, 200]) if padded else None
    if padded:
        inputs[0][1, 3:] = torch.nan

    def function(*leaves):
        return soft_histogram(*leaves, 7, lengths=lengths)

    assert_close(use(function, inputs), use(function, [tensor.double() for tensor in inputs]))


@pytest.mark.parametrize("trained", [0, 1], ids=["x", "projection"])
def test_a_gradient_that_nobody_needs_costs_no_product(trained):
    inputs = large_inputs()
    inputs[trained].requires_grad_()
    y = soft_histogram(*inputs, 7)
    with FlopCounterMode(display=False) as counter:
        y.sum().backward()
    assert counter.get_total_flops() == pytest.approx(2 * inputs[0].numel() * 5, rel=0.05)


def input_gradient_of(x, *parameters):
    return torch.autograd.grad(soft_histogram(x.requires_grad_(), *parameters, 7).square().sum(), x)[0]


@pytest.mark.parametrize("keep", [torch.Tensor.detach, torch.Tensor.numpy], ids=["tensor", "array"])
def test_a_gradients_memory_is_reused_only_after_its_last_view_has_gone(keep):
    view = keep(input_gradient_of(*large_inputs())[0])
    address, expected = torch.as_tensor(view).data_ptr(), torch.as_tensor(view).clone()
    other = input_gradient_of(*large_inputs())
    assert other.data_ptr() != address
    assert torch.equal(torch.as_tensor(view), expected)

    view[:] = torch.nan
    del view
    assert [block.data_ptr() for block in cpu_projection.spare] == [address]
    shorter = input_gradient_of(*large_inputs(tokens=456))
    assert shorter.data_ptr() == address
    assert shorter.isfinite().all()


def test_gradients_accumulate_over_steps_and_over_uses():
    x, *parameters = large_inputs()
    once = input_gradient_of(x, *parameters).clone()
    for _ in range(3):
        sum(soft_histogram(x, *parameters, 7).square().sum() for _ in range(2)).backward()
    assert_close([x.grad], [6 * once])
