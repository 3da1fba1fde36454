"""What every back end promises, for every binning function."""

import itertools
import math

import pytest
import torch
from cases import assert_close, assert_identical, in_float64, random_inputs, results_of, run, upstream_gradient
from histlayer import soft_histogram, torch_path
from histlayer.binning import BINNINGS
from histlayer.kernel import ops
from torch.utils.checkpoint import checkpoint

every_binning = pytest.mark.parametrize("binning", BINNINGS)


@pytest.mark.parametrize(
    ("binning", "responses"),
    [
        ("gaussian", [1, math.exp(-0.25), math.exp(-4)]),
        ("laplacian", [1, math.exp(-0.5), math.exp(-2)]),
        ("triangular", [1, 0.5, 0]),
    ],
)
def test_one_token_is_shared_out_by_the_binnings_formula(backend, binning, responses):
    # The token projects to 1, so z is 0, -0.5 and 2.
    inputs = [torch.ones(1, 1, 8), torch.ones(3, 8) / 8, torch.tensor([-1.0, -2, 0]), torch.tensor([3, 0.5, 2])]
    y = run(backend, inputs, windows=1, eps=0.25, binning=binning)[0]
    assert y[0].tolist() == pytest.approx([response / (sum(responses) + 0.25) for response in responses], abs=1e-6)


@every_binning
def test_a_binning_peaks_at_one_on_its_centre_and_is_never_negative(binning):
    responses = BINNINGS[binning].response(torch.linspace(-50, 50, 1001, dtype=torch.float64))
    assert responses[500] == pytest.approx(1)
    assert responses.argmax() == 500
    assert responses.min() >= 0


@every_binning
def test_a_binnings_slope_is_the_derivative_of_its_response_even_at_its_kinks(binning):
    z = (torch.arange(-24, 25, dtype=torch.float64) / 8).requires_grad_()
    responses = BINNINGS[binning].response(z)
    expected = torch.autograd.grad(responses.sum(), z)[0]
    torch.testing.assert_close(BINNINGS[binning].slope(z.detach(), responses.detach()), expected)


@every_binning
def test_a_padded_item_equals_its_unpadded_self_whatever_the_padding_holds(backend, binning):
    lengths, options = [37, 16, 3, 1], {"windows": 6, "binning": binning, "eps": 0.01}
    x, *parameters = random_inputs(4, 37)
    for item, length in enumerate(lengths):
        x[item, length:] = torch.nan if item % 2 else torch.inf

    def one_by_one(x, *parameters):
        items = [x[item, None, :length] for item, length in enumerate(lengths)]
        return torch.cat([soft_histogram(item, *parameters, backend="torch", **options) for item in items])

    results = run(backend, [x, *parameters], lengths=torch.tensor(lengths, dtype=torch.int32), **options)
    assert_close(results, results_of(one_by_one, [tensor.double() for tensor in (x, *parameters)]))
    assert not results[1][1, 16:].any()


def test_an_item_of_length_zero_gives_zeros_and_takes_no_gradient(backend):
    y, grad_x, *_ = run(backend, random_inputs(), windows=3, lengths=[0, 21])
    assert not y[0].any()
    assert not grad_x[0].any()
    assert y[1].all()


def test_an_impossible_length_that_could_not_be_checked_gives_nan_for_its_item_alone(backend):
    inputs = [tensor.to(backend.device) for tensor in random_inputs(4)]
    lengths = torch.tensor([-1, 21, 22, 2**32 + 5], device=backend.device)
    if backend.name == "torch":
        y = torch_path.histogram(*inputs, 3, 1e-6, lengths, "gaussian")
    else:
        y = ops.forward(*inputs, lengths, 3, 1e-6, "gaussian")[0]
    assert y.isnan().all(1).tolist() == y.isnan().any(1).tolist() == [True, False, True, True]


@every_binning
def test_nan_in_a_real_token_is_not_hidden(backend, binning):
    inputs = random_inputs()
    inputs[0][0, 4, 7] = torch.nan
    assert run(backend, inputs, windows=3, binning=binning)[0].isnan().any(1).tolist() == [True, False]


LAYOUTS = {
    "transposed": lambda x: x.mT.contiguous().mT,
    "tokens first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "every other token": lambda x: torch.stack([x, x * torch.nan], 2).flatten(1, 2)[:, ::2],
    "leading features": lambda x: torch.cat([x, x * torch.nan], 2)[..., : x.shape[2]],
    "odd row stride": lambda x: torch.cat([x, x[..., :1] * torch.nan], 2)[..., :-1],
    "odd start": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "expanded": lambda x: x[:1].expand(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_x_gives_the_same_as_contiguous(backend, layout):
    x, *parameters = random_inputs()
    x = LAYOUTS[layout](x.to(backend.device))
    assert_close(run(backend, [x, *parameters], windows=4), in_float64([x.contiguous(), *parameters], windows=4))


def test_strided_or_misaligned_parameters_and_lengths_give_the_same_as_contiguous(backend):
    x, projection, centers, widths = inputs = [tensor.to(backend.device) for tensor in random_inputs()]
    expected = in_float64(inputs, windows=4, lengths=[9, 21])
    vectors = torch.stack([centers, widths], 1).unbind(1)
    lengths = torch.tensor([9, 0, 21, 0], device=backend.device)[::2]
    for layout in ("transposed", "odd start"):
        results = run(backend, [x, LAYOUTS[layout](projection), *vectors], windows=4, lengths=lengths)
        assert_close(results, expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 20), (2, 1)])
def test_an_expanded_gradient_gives_the_same_as_contiguous(backend, shape):
    inputs, grad_y = random_inputs(), torch.randn(shape, device=backend.device).expand(2, 20)
    results = run(backend, inputs, grad_y, windows=4, eps=0.1)
    assert_close(results, in_float64(inputs, grad_y.contiguous(), windows=4, eps=0.1))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("x_is_half", [False, True], ids=["fp32-x", "half-x"])
def test_autocast_with_inputs_of_scale_30_stays_finite_and_close_to_fp32(backend, dtype, x_is_half):
    x, *parameters = random_inputs(2, 182, 96, 4, dtype)
    inputs = [(30 * x).to(dtype if x_is_half else torch.float32), *parameters]

    def autocast(*leaves):
        with torch.autocast(backend.device, dtype):
            return soft_histogram(*leaves, windows=3, backend=backend.name)

    results = results_of(autocast, [tensor.to(backend.device) for tensor in inputs])
    assert [result.dtype for result in results[:2]] == [inputs[0].dtype] * 2
    tolerance = {torch.bfloat16: 0.1, torch.float16: 0.02}[dtype] if x_is_half else 1e-4
    assert_close(results, in_float64(inputs, windows=3), tolerance)


@every_binning
def test_tokens_far_from_every_bin_count_for_nothing_and_stay_finite(backend, binning):
    x, *parameters = random_inputs()
    results = run(backend, [1e12 * x, *parameters], windows=3, binning=binning, eps=1e-20)
    assert all(result.abs().max() < 1e-3 for result in results)


def test_results_repeat_bit_for_bit(backend):
    inputs = random_inputs(5, 70)
    assert_identical(run(backend, inputs, windows=4), run(backend, inputs, windows=4))


@pytest.mark.parametrize("trained", [*itertools.combinations(range(4), 1), (0, 3), (1, 2, 3)], ids=str)
def test_any_subset_of_gradients_is_right(backend, trained):
    inputs = [tensor.to(backend.device) for tensor in random_inputs()]
    expected = in_float64(inputs, windows=4)
    leaves = [inputs[index].requires_grad_() for index in trained]
    y = soft_histogram(*inputs, windows=4, backend=backend.name)
    assert_close(torch.autograd.grad(y, leaves, upstream_gradient(y)), [expected[1 + index] for index in trained])


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing_changes_nothing(backend, reentrant):
    inputs = [tensor.to(backend.device).requires_grad_() for tensor in random_inputs()]
    y = checkpoint(lambda *leaves: soft_histogram(*leaves, 4, backend=backend.name), *inputs, use_reentrant=reentrant)
    y.backward(upstream_gradient(y))
    assert_identical([y, *(tensor.grad for tensor in inputs)], run(backend, inputs, windows=4))


def test_a_gradient_penalty_can_be_differentiated(backend):
    def input_gradient(name):
        def function(x, *parameters):
            y = soft_histogram(x, *parameters, windows=4, backend=name)
            return torch.autograd.grad(y.square().sum(), x, create_graph=True)[0]

        return function

    inputs = random_inputs()
    results = results_of(input_gradient(backend.name), [tensor.to(backend.device) for tensor in inputs])
    assert_close(results, results_of(input_gradient("torch"), [tensor.double() for tensor in inputs]))
