"""The torch path's shortcut for large fp32 batches on a CPU."""

import pytest
import torch
from cases import assert_close, in_float64, random_inputs, results_of
from histlayer import cpu_projection, soft_histogram
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode


def large_inputs(batch=3, tokens=457, features=768, bins=5):
    inputs = random_inputs(batch, tokens, features, bins)
    assert cpu_projection.applies(inputs[0])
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


def second_order(x, *parameters):
    y = soft_histogram(x.requires_grad_(), *parameters, 7)
    grad_x = torch.autograd.grad(y.square().sum(), x, create_graph=True)[0]
    return torch.autograd.grad(grad_x.square().sum(), x)[0]


def forward_mode(x, projection, *others):
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(tensor, tensor.flip(0)) for tensor in (x, projection)]
        return forward_ad.unpack_dual(soft_histogram(*duals, *others, 7)).tangent


def batched_gradients(x, *parameters):
    y = soft_histogram(x.requires_grad_(), *parameters, 7)
    return torch.autograd.grad(y, x, torch.stack([y, y.square()]).detach(), is_grads_batched=True)[0]


def transformed(x, *parameters):
    return torch.func.grad(lambda x: soft_histogram(x, *parameters, 7).square().sum())(x)


def compiled(*inputs):
    return torch.compile(soft_histogram, fullgraph=True, backend="eager")(*inputs, 7)


def in_inference(*inputs):
    with torch.inference_mode():
        return soft_histogram(*inputs, 7)


@pytest.mark.parametrize("use", [second_order, forward_mode, batched_gradients, transformed, compiled, in_inference])
def test_it_gets_in_the_way_of_none_of_torchs_modes(use):
    inputs = large_inputs()
    expected = use(*(tensor.double() for tensor in inputs))
    assert_close([use(*inputs)], [expected])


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
