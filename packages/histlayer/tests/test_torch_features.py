"""The layer among torch's other tools."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from cases import assert_close, in_float64, random_inputs, results_of
from histlayer import HistogramLayer, HistogramLayer2d, soft_histogram
from histlayer.binning import BINNINGS
from histlayer.kernel import ops, selection


@pytest.mark.parametrize("binning", BINNINGS)
def test_gradients_and_their_gradients_match_finite_differences(binning):
    inputs = [tensor.double().requires_grad_() for tensor in random_inputs(2, 5, 3, 3)]

    def function(*leaves):
        return soft_histogram(*leaves, windows=3, eps=0.01, lengths=[5, 2], binning=binning)

    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("padded", [False, True])
def test_both_operators_pass_opcheck(kernel, padded):
    x, *parameters = [tensor.to(kernel.device).requires_grad_() for tensor in random_inputs()]
    lengths = torch.tensor([21, 5], device=kernel.device) if padded else None
    arguments = (x, *parameters, lengths, 4, 1e-6, "gaussian")
    torch.library.opcheck(ops.forward, arguments)
    y, projected, x, *parameters = (tensor.detach() for tensor in (*ops.forward(*arguments), x, *parameters))
    tensors = (torch.randn_like(y), None if padded else x, projected, *parameters, lengths)
    torch.library.opcheck(ops.backward, (*tensors, 1e-6, "gaussian", not padded, True))


def test_it_compiles_whole_from_a_cold_start_and_takes_new_sizes_without_recompiling(backend, monkeypatch):
    monkeypatch.setattr(selection, "faults", {})
    torch.compiler.reset()
    name = "torch" if backend.name == "torch" else "auto"

    def function(x, projection, centers, widths, lengths):
        return soft_histogram(x, projection, centers, widths, 4, lengths=lengths, backend=name)

    # Inductor's C++ takes most of a minute on a CPU, and is torch's to test.
    compiler = "aot_eager" if backend == ("torch", "cpu") else "inductor"
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=compiler)
    for stance, lengths in [("default", [21, 6]), ("fail_on_recompile", [3, 37, 9])]:
        inputs = [tensor.to(backend.device) for tensor in random_inputs(len(lengths), max(lengths))]
        counts = torch.tensor(lengths, device=backend.device)
        with torch.compiler.set_stance(stance):
            results = results_of(lambda *leaves, counts=counts: compiled(*leaves, counts), inputs)
        assert_close(results, in_float64(inputs, windows=4, lengths=lengths))
    assert list(selection.faults.values()) == ([] if name == "torch" else [""])


def test_the_2d_layer_compiles_whole_under_autocast(backend):
    torch.compiler.reset()
    layer = HistogramLayer2d(24, 5, (2, 3), backend=backend.name).to(backend.device)
    x = torch.randn(2, 24, 5, 7, device=backend.device)
    with torch.autocast(backend.device):
        y = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(y, layer(x))


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_an_exported_layer_takes_new_sizes_and_holds_the_kernel_only_on_request(kernel, name, monkeypatch):
    monkeypatch.setattr(selection, "faults", {})
    layer, free = HistogramLayer(24, 4, backend=name).to(kernel.device), torch.export.Dim.DYNAMIC

    def batch(*lengths):
        return torch.randn(len(lengths), max(lengths), 24).to(kernel.device), torch.tensor(lengths).to(kernel.device)

    exported = torch.export.export(layer, batch(9, 4), dynamic_shapes=({0: free, 1: free}, {0: free}))
    assert ("histlayer.forward" in str(exported.graph)) == (name == "cuda")
    other = batch(2, 33, 17)
    torch.testing.assert_close(exported.module()(*other), layer(*other))


def test_per_item_gradients_through_torch_func_use_the_torch_path(kernel):
    x, *parameters = inputs = [tensor.to(kernel.device) for tensor in random_inputs()]
    per_item = torch.func.vmap(torch.func.grad(lambda item: soft_histogram(item[None], *parameters, 4)[0, 0]))(x)
    grad_y = torch.zeros(2, 20).index_fill(1, torch.tensor(0), 1)
    assert_close([per_item], in_float64(inputs, grad_y, windows=4)[1:2])


@pytest.mark.parametrize("binning", BINNINGS)
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_per_sample_gradients_of_a_padded_batch_are_those_of_each_unpadded_item(backend, binning):
    layer = HistogramLayer(24, 4, binning=binning, backend="torch" if backend.name == "torch" else "auto")
    layer, x, lengths = layer.to(backend.device), torch.randn(3, 21, 24).to(backend.device), [21, 2, 13]
    x[1, 2:] = torch.nan

    def loss(parameters, item, length):
        return torch.func.functional_call(layer, parameters, (item[None], length[None])).square().sum()

    parameters = dict(layer.named_parameters())
    per_sample = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))(parameters, x, torch.tensor(lengths).to(x.device))
    for index, length in enumerate(lengths):
        expected = torch.autograd.grad(layer(x[index, None, :length]).square().sum(), list(parameters.values()))
        assert_close([gradients[index] for gradients in per_sample.values()], expected)


def test_vmap_over_lengths_alone_or_nested_matches_a_loop_and_names_an_impossible_length():
    layer, x, lengths = HistogramLayer(24, 4), torch.randn(2, 9, 24), torch.tensor([[[9, 0], [1, 5]], [[3, 3], [8, 9]]])
    nested = torch.func.vmap(torch.func.vmap(lambda counts: layer(x, counts)))
    expected = torch.stack([layer(x, counts) for counts in lengths.flatten(0, 1)])
    torch.testing.assert_close(nested(lengths).flatten(0, 1), expected)
    with pytest.raises(ValueError, match="from 0 to 9; got 10"):
        nested(lengths + 1)


def test_a_used_layer_can_be_copied_and_saved(backend):
    layer, x = HistogramLayer(24, 4, backend=backend.name).to(backend.device), torch.randn(2, 9, 24).to(backend.device)
    expected, twin, file = layer(x), copy.deepcopy(layer), io.BytesIO()
    torch.save(layer.state_dict(), file)
    layer.reset_parameters()
    assert torch.equal(twin(x), expected)
    assert not torch.equal(layer(x), expected)
    layer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(layer(x), expected)


def test_shapes_can_be_traced_on_the_meta_device():
    with torch.device("meta"):
        assert HistogramLayer(24, 4)(torch.empty(2, 9, 24), [9, 3]).shape == (2, 24)


def test_training_with_the_kernel_follows_training_without_it(kernel):
    x, target = torch.randn(3, 20, 24).to(kernel.device), torch.rand(3, 24).to(kernel.device) / 2
    layers, losses = {}, {}
    for name in ("torch", "cuda"):
        torch.manual_seed(0)
        layer = layers[name] = HistogramLayer(24, 4, backend=name).to(kernel.device)
        optimiser, losses[name] = torch.optim.SGD(layer.parameters(), lr=0.1), []
        for _ in range(5):
            optimiser.zero_grad()
            loss = (layer(x) - target).square().sum()
            loss.backward()
            optimiser.step()
            losses[name].append(loss.item())
    assert losses["cuda"][-1] < losses["cuda"][0]
    torch.testing.assert_close(layers["cuda"].state_dict(), layers["torch"].state_dict())


def test_importing_and_using_it_on_a_cpu_loads_neither_cupy_nor_torchs_compiler():
    script = (
        "import sys, torch, histlayer; histlayer.HistogramLayer()(torch.ones(1, 2, 768)).sum().backward();"
        "print([name for name in ('cupy', 'torch._dynamo') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
