"""Which back end a call gets, the self-check, and the calls into CuPy."""

import sys
import warnings
from unittest import mock

import numpy as np
import pytest
import torch
from cases import assert_close, assert_identical, in_float64, random_inputs, run
from conftest import Backend
from histlayer import soft_histogram
from histlayer.kernel import program, selection
from torch.utils.checkpoint import checkpoint

AUTO, CUDA, TORCH = (Backend(name, "cpu") for name in ("auto", "cuda", "torch"))


@pytest.fixture(autouse=True)
def _cold_start(monkeypatch):
    monkeypatch.setattr(selection, "faults", {})
    monkeypatch.setattr(selection, "warned", set())


def test_auto_checks_a_variant_once_and_then_uses_it(emulator):
    with warnings.catch_warnings(action="error"):
        run(AUTO, random_inputs())
        run(AUTO, random_inputs(3, 5, 32, 2))
    assert len(emulator.launches) == 4 + 2 * 4


@pytest.mark.parametrize(
    ("sizes", "windows", "reason"),
    [
        ({"bins": 17}, 3, "at most 16 bins"),
        ({"features": 20}, 3, "a multiple of 8 features"),
        ({"features": 1032}, 3, "at most 1024"),
        ({"dtype": torch.float64}, 3, "float32, float16 or bfloat16"),
        ({"batch": 0}, 3, "at least one item"),
    ],
)
def test_what_the_kernel_does_not_cover_goes_to_torch_or_is_refused(emulator, sizes, windows, reason):
    inputs = random_inputs(**sizes)
    with warnings.catch_warnings(action="error"):
        assert_identical(run(AUTO, inputs, windows=windows), run(TORCH, inputs, windows=windows))
    with pytest.raises(ValueError, match=reason):
        run(CUDA, inputs, windows=windows)
    assert not emulator.launches


@pytest.mark.parametrize(("batch", "tokens", "windows"), [(2**16, 2**15, 1), (1, 2**16, 2**15), (2**16, 1, 2**15)])
def test_counts_that_could_overflow_32_bits_are_refused(emulator, batch, tokens, windows):
    x, *parameters = random_inputs(1, 1)
    with pytest.raises(ValueError, match=r"at most 2\*\*30"):
        soft_histogram(x.expand(batch, tokens, -1), *parameters, windows, backend="cuda")


def assert_auto_warns_once_and_cuda_raises(message):
    inputs = random_inputs()
    with pytest.warns(RuntimeWarning, match=message) as caught:
        results = [run(AUTO, inputs), run(AUTO, inputs)]
    assert len(caught) == 1
    assert_identical(results[0], run(TORCH, inputs))
    with pytest.raises(RuntimeError, match=message):
        run(CUDA, inputs)


def test_a_kernel_that_disagrees_is_not_used(emulator):
    emulator.rewrite = lambda source: source.replace("grad_width += grad_z * offset", "grad_width = grad_z * offset")
    assert_auto_warns_once_and_cuda_raises("gradient of widths differs")


def test_without_cupy_the_extras_are_named(monkeypatch):
    monkeypatch.setattr(program, "DEVICE_TYPE", "cpu")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_auto_warns_once_and_cuda_raises("install histlayer's cuda13 or cuda12 extra")


def test_a_compiler_error_is_passed_on(monkeypatch):
    monkeypatch.setattr(program, "DEVICE_TYPE", "cpu")
    monkeypatch.setattr(program, "load", mock.Mock(side_effect=OSError("libnvrtc.so.13 not found")))
    assert_auto_warns_once_and_cuda_raises("libnvrtc.so.13 not found")


def test_nothing_is_compiled_during_graph_capture_and_the_kernel_is_used_after_it(emulator):
    with mock.patch.multiple(torch.cuda, is_initialized=lambda: True, is_current_stream_capturing=lambda: True):
        assert_auto_warns_once_and_cuda_raises("run the layer once before capturing")
    assert not emulator.launches
    run(AUTO, random_inputs())
    assert len(emulator.launches) == 4 + 4


def test_the_self_check_works_in_inference_mode_and_draws_none_of_the_callers_random_numbers(kernel):
    inputs = [tensor.to(kernel.device) for tensor in random_inputs()]
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(kernel.device):
        y = soft_histogram(*inputs, backend="cuda")
    assert torch.equal(torch.get_rng_state(), state)
    assert_close([y], in_float64(inputs)[:1])


def test_the_self_check_works_inside_a_checkpoint(kernel):
    inputs = [tensor.to(kernel.device).requires_grad_() for tensor in random_inputs()]
    y = checkpoint(lambda: soft_histogram(*inputs, backend="cuda"), use_reentrant=False)
    assert_close([y, *torch.autograd.grad(y, inputs, y)], in_float64(inputs, y.detach()))


def test_every_launch_selects_the_tensors_device_and_torchs_current_stream(monkeypatch):
    real = pytest.importorskip("cupy")
    # Specified by the real classes, so that a name which CuPy lacks fails here.
    cupy, order = mock.MagicMock(spec=real), mock.Mock()
    cupy.cuda = mock.MagicMock(spec=real.cuda, driver=mock.Mock(spec=real.cuda.driver))
    cupy.cuda.Stream = mock.MagicMock(spec=real.cuda.Stream)
    cupy.cuda.Stream.from_external.return_value = stream = mock.MagicMock()
    cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor.return_value = 2
    cupy.RawModule.return_value = module = mock.Mock(spec=real.RawModule)
    module.get_function.return_value = function = mock.Mock(spec=real.RawKernel)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: mock.Mock(multi_processor_count=132))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: f"stream of {device}")

    compiled = program.Program(program.Variant(torch.float16, torch.float32, 6, "gaussian"), torch.device("cuda:1"))
    assert compiled.resident_blocks == {"project_tokens": 264, "backpropagate": 264}
    order.attach_mock(cupy.cuda.Device.return_value.__enter__, "device")
    order.attach_mock(stream.__enter__, "stream")
    order.attach_mock(function, "launch")
    tensor = torch.empty(1)
    compiled.launch("pool_bins", 7, 256, tensor, None, 2**40, 0.5)

    assert [name for name, *_ in order.mock_calls] == ["device", "stream", "launch"]
    cupy.cuda.Device.assert_called_with(1)
    cupy.cuda.Stream.from_external.assert_called_once_with("stream of cuda:1")
    function.assert_called_once_with((7,), (256,), (tensor.data_ptr(), 0, 2**40, 0.5))
    assert [type(value) for value in function.call_args.args[2]] == [np.uint64, np.uint64, np.int64, np.float32]
