"""What only a GPU can show. The tests that take the `kernel` or `backend` fixture run on one too."""

import itertools
import warnings

import pytest
import torch
from cases import TOLERANCE, assert_close, assert_identical, in_float64, random_inputs, run, upstream_gradient
from conftest import Backend
from histlayer import soft_histogram
from histlayer.binning import BINNINGS
from histlayer.kernel import program, selection
from speed import SHAPES

pytestmark = pytest.mark.gpu
KERNEL = Backend("cuda", "cuda")


def on_gpu(*sizes, **options):
    return [tensor.cuda() for tensor in random_inputs(*sizes, **options)]


@pytest.mark.parametrize(("dtype", "binning"), list(itertools.product(program.C_TYPES, BINNINGS)), ids=str)
def test_every_width_passes_its_self_check(dtype, binning):
    for warps in range(1, program.MAX_WARPS + 1):
        variant = program.Variant(dtype, torch.float32, warps, binning)
        assert selection.find_fault(variant, torch.device("cuda", 0)) == ""


@pytest.mark.parametrize("dtype", program.C_TYPES, ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_auto_gives_the_papers_shapes_to_the_kernel_which_matches_float64_and_repeats(shape, dtype):
    inputs, windows = on_gpu(*shape, dtype=dtype), shape[2] // shape[3]
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        results = run(Backend("auto", "cuda"), inputs, windows=windows)
    assert_close(results, in_float64(inputs, windows=windows), TOLERANCE[dtype])
    for _ in range(10):
        assert_identical(run(KERNEL, inputs, windows=windows), results)


def test_it_runs_on_a_side_stream_in_order():
    inputs, stream = on_gpu(8, 182, 768, 16), torch.cuda.Stream()
    expected, late = run(KERNEL, inputs), torch.zeros_like(inputs[0])
    grad_y = upstream_gradient(expected[0])
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)  # a launch on any other stream would find zeros
        late.copy_(inputs[0])
        results = run(KERNEL, [late, *inputs[1:]], grad_y)
    stream.synchronize()
    assert_identical(results, expected)
    assert_close(results, in_float64(inputs))


def test_a_captured_graph_replays_on_new_input_and_lengths():
    inputs, lengths = on_gpu(3, 182, 768, 16), torch.tensor([182, 5, 99]).cuda()
    grad_y = upstream_gradient(run(KERNEL, inputs)[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = run(KERNEL, inputs, grad_y, lengths=lengths)
    for tensor, new in zip([*inputs, lengths], [*on_gpu(3, 182, 768, 16), torch.tensor([17, 182, 1])], strict=True):
        tensor.copy_(new)
    graph.replay()
    assert_close(results, in_float64(inputs, lengths=[17, 182, 1]))


def test_it_never_waits_for_the_gpu():
    inputs, lengths = on_gpu(), torch.tensor([21, 5]).cuda()
    expected = run(KERNEL, inputs, lengths=lengths)
    grad_y = upstream_gradient(expected[0])
    torch.cuda._sleep(4_000_000_000)
    results = run(KERNEL, inputs, grad_y, lengths=lengths)
    assert not torch.cuda.current_stream().query()
    assert_identical(results, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_it_runs_on_the_tensors_gpu_and_leaves_the_current_one_selected():
    inputs = random_inputs()
    assert_close(run(Backend("cuda", "cuda:1"), inputs), in_float64(inputs))
    assert torch.cuda.current_device() == 0


def test_a_batch_of_more_than_2_to_the_31_values_is_right_at_its_far_end():
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GB of free GPU memory")
    item, *parameters = inputs = on_gpu(1, 1024, 1024, 16, torch.float16)
    x = item.repeat(2050, 1, 1).requires_grad_()
    y = soft_histogram(x, *parameters, backend="cuda")
    (grad_x,) = torch.autograd.grad(y, x, upstream_gradient(y[:1]).expand_as(y))
    assert_identical([y[-1:], grad_x[-1:]], run(KERNEL, inputs)[:2])
