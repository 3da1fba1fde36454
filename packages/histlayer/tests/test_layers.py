"""The modules, adaptive binning and occupancy, and what bad arguments are told."""

import copy

import pytest
import torch
from cases import assert_close, random_inputs, results_of
from histlayer import HistogramLayer, HistogramLayer2d, bin_occupancy, soft_histogram
from histlayer.binning import BINNINGS
from torch import nn
from torch.nn import functional
from two_convolutions import TwoConvolutions


def test_the_default_layer_has_the_papers_size_and_returns_one_vector_an_item():
    layer = HistogramLayer()
    assert sum(parameter.numel() for parameter in layer.parameters()) == 16 * (768 + 2)
    assert list(layer.state_dict()) == ["projection", "centers", "widths"]
    assert layer(torch.randn(2, 5, 768)).shape == (2, 768)
    assert layer(torch.randn(0, 5, 768)).shape == (0, 768)


def test_one_seed_gives_the_start_that_the_two_convolutions_get():
    torch.manual_seed(3)
    layer = HistogramLayer(48, 4)
    torch.manual_seed(3)
    for ours, theirs in zip(layer.parameters(), TwoConvolutions(48, 4, 12).parameters(), strict=True):
        torch.testing.assert_close(ours, theirs.squeeze())


@pytest.mark.parametrize(("features", "bins"), [(24, 4), (1, 1), (6, 1)])
def test_two_convolution_weights_load_inside_a_model_and_give_its_output(features, bins):
    source, x = nn.Sequential(TwoConvolutions(features, bins, 6)), torch.randn(2, 17, features)
    model, saved = nn.Sequential(HistogramLayer(features, bins, windows=6)), source.state_dict()
    model.load_state_dict(saved)
    torch.testing.assert_close(model(x), source(x)[:, 0])
    assert list(saved) == list(source.state_dict())


def test_two_convolution_weights_of_another_size_are_refused():
    with pytest.raises(RuntimeError, match="size mismatch for projection"):
        HistogramLayer(24, 4).load_state_dict(TwoConvolutions(12, 8, 6).state_dict())


@pytest.mark.parametrize("windows", [1, 2, (3, 4), (9, 1)], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["planar", "channels-last"])
def test_the_2d_layer_is_two_convolutions_and_adaptive_pooling(backend, windows, layout):
    convolutions = nn.ModuleDict(
        {"bin_centers_conv": nn.Conv2d(24, 5, 1), "bin_widths_conv": nn.Conv2d(5, 5, 1, groups=5, bias=False)}
    )
    layer = HistogramLayer2d(24, 5, windows, backend=backend.name)
    layer.load_state_dict(convolutions.state_dict())

    def plainly(x):
        responses = (-(convolutions.bin_widths_conv(convolutions.bin_centers_conv(x)) ** 2)).exp()
        return functional.adaptive_avg_pool2d(responses / (responses.sum(1, keepdim=True) + 1e-6), windows)

    x = torch.randn(2, 24, 7, 10).contiguous(memory_format=layout)
    assert_close(results_of(layer.to(backend.device), [x.to(backend.device)]), results_of(plainly, [x]))


def test_occupancy_is_each_bins_share_of_the_real_tokens():
    layer = HistogramLayer(1, 3, windows=1, binning="triangular")
    layer.load_state_dict({"projection": torch.ones(3, 1), "centers": -torch.arange(3.0), "widths": torch.ones(3)})
    # Bins at 0, 1 and 2. Of five real tokens, two are at 0, one at 1, one halfway between, and one in no bin.
    x = torch.tensor([[0, 0, 1], [0.5, 9, 2]])[..., None]
    assert bin_occupancy(layer, x, [3, 2]).tolist() == pytest.approx([2.5 / 5, 1.5 / 5, 0], abs=1e-5)


DATA = {
    "far from zero": lambda: 40 + 15 * torch.randn(4, 100, 32),
    "tiny": lambda: 1e-4 * torch.randn(4, 100, 32),
    "skewed": lambda: 20 * torch.randn(4, 100, 32).exp(),
    "on one line": lambda: 50 * torch.randn(4, 100, 1) * torch.randn(32),
    "mostly silence": lambda: 20 * torch.randn(4, 100, 32) * (torch.rand(4, 100, 1) < 0.3),
}


@pytest.mark.parametrize("binning", BINNINGS)
@pytest.mark.parametrize("data", DATA)
def test_after_fitting_every_bin_is_used_and_responds_to_the_data(binning, data):
    layer, x = HistogramLayer(32, 8, windows=100, binning=binning), DATA[data]()
    projection = layer.projection.clone()
    layer.fit_bins(x)
    occupancy = bin_occupancy(layer, x)
    assert occupancy.min() > 0.25 / 8
    assert occupancy.sum() > 0.75
    assert layer(x).view(-1, 8).std(0).min() > 0.01
    assert torch.equal(layer.projection, projection)


def test_fitting_revives_bins_that_no_token_reached():
    layer, x = HistogramLayer(32, 8), 200 + torch.randn(4, 100, 32)
    assert bin_occupancy(layer, x).min() < 1e-6
    layer.fit_bins(x)
    assert bin_occupancy(layer, x).min() > 0.5 / 8


def test_fitted_bins_sit_at_the_quantiles_and_reach_the_stated_coverage():
    layer, x = HistogramLayer(1, 4, windows=1), torch.arange(80.0).view(1, 80, 1)
    layer.projection.data = torch.tensor([[1.0], [1.0], [1.0], [-1.0]])
    layer.fit_bins(x, coverage=0.25)
    assert layer.centers.tolist() == [-10, -30, -50, 70]
    assert layer.widths.tolist() == pytest.approx([0.1] * 4)


def test_fitting_ignores_padding_and_autocast():
    layer, x = HistogramLayer(32, 8), torch.randn(1, 50, 32)
    unpadded = copy.deepcopy(layer)
    unpadded.fit_bins(x[:, :30])
    x[:, 30:] = torch.nan
    with torch.autocast("cpu"):
        layer.fit_bins(x, [30])
    torch.testing.assert_close(layer.state_dict(), unpadded.state_dict())


def test_the_2d_layer_fits_and_reports_on_its_pixels():
    layer, x = HistogramLayer2d(6, 4), 100 + torch.randn(2, 6, 9, 9)
    layer.fit_bins(x)
    assert bin_occupancy(layer, x).min() > 0.5 / 4
    torch.testing.assert_close(bin_occupancy(layer, x), layer(x).mean(0).flatten())


X, PROJECTION, CENTERS, WIDTHS = random_inputs(features=24, bins=4)
MISTAKES = {
    "5 bins do not divide 768 features": lambda layer: HistogramLayer(768, 5),
    "bins must be a whole number": lambda layer: HistogramLayer(768, 0),
    "features must be a whole number": lambda layer: HistogramLayer(768.0),
    "windows must be a whole number of at least 1; got -1": lambda layer: HistogramLayer(windows=-1),
    "windows must be a whole number of at least 1; got 0": lambda layer: HistogramLayer2d(8, windows=(2, 0)),
    "one number or": lambda layer: HistogramLayer2d(8, windows=(2, 2, 2)),
    "eps must be finite and at least 1e-20; got 0": lambda layer: HistogramLayer(eps=0),
    "got nan": lambda layer: HistogramLayer(eps=float("nan")),
    "Choose from gaussian, laplacian, triangular": lambda layer: HistogramLayer(binning="box"),
    "Choose from auto, torch, cuda": lambda layer: soft_histogram(X, PROJECTION, CENTERS, WIDTHS, backend="gpu"),
    "needs x on an NVIDIA GPU": lambda layer: HistogramLayer(24, 4, backend="cuda")(X),
    r"got \(4, 24\), \(3,\), \(4,\)": lambda layer: soft_histogram(X, PROJECTION, CENTERS[:3], WIDTHS),
    r"24 features\); got \(2, 24, 21\)": lambda layer: layer(X.mT),
    r"got \(21, 24\)": lambda layer: layer(X[0]),
    r"height, width\); got \(2, 21, 24\)": lambda layer: HistogramLayer2d(24)(X),
    "no tokens": lambda layer: layer(X[:, :0]),
    "x must be floating point": lambda layer: layer(X.long()),
    "x is on meta but projection is on cpu": lambda layer: layer(X.to("meta")),
    "from 0 to 21; got 22": lambda layer: layer(X, [3, 22]),
    "from 0 to 21; got -1": lambda layer: layer(X, torch.tensor([-1, 3])),
    "must be 2 integers, one per item; got torch.float32": lambda layer: layer(X, [0.5, 1.0]),
    r"mask.sum\(1\)": lambda layer: layer(X, torch.ones(2, 21, dtype=torch.bool)),
    "holds NaN": lambda layer: layer.fit_bins(X * torch.nan),
    "all alike": lambda layer: layer.fit_bins(torch.ones_like(X)),
    "all padding": lambda layer: layer.fit_bins(X, [0, 0]),
    "coverage is a share": lambda layer: layer.fit_bins(X, coverage=50),
    "not to feature maps": lambda layer: bin_occupancy(HistogramLayer2d(21), X[..., None], [1, 1]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_the_layer_as_it_was(message):
    layer = HistogramLayer(24, 4)
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match=message):
        MISTAKES[message](layer)
    torch.testing.assert_close(layer.state_dict(), before)
