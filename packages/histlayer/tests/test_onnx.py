"""Exported with torch.onnx and run by onnxruntime, at other sizes than the example's."""

import pytest
import torch
from histlayer import HistogramLayer, HistogramLayer2d, cpu_path
from histlayer.binning import BINNINGS
from torch import nn

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


def exported(module, example, free_axes):
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes)
    model = torch.onnx.export(module.eval(), example, dynamo=True, dynamic_shapes=shapes, verbose=False).model_proto
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return lambda *inputs: torch.from_numpy(
        session.run(None, {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)})[0]
    )


class Tuned(nn.Module):
    """As HPT uses it: one layer, added to the tokens of two blocks."""

    def __init__(self):
        super().__init__()
        self.norm, self.histogram = nn.LayerNorm(768), HistogramLayer(768, 16)

    def forward(self, x):
        for _ in range(2):
            x = x + self.histogram(self.norm(x))[:, None]
        return x


def test_a_network_exported_on_a_large_batch_takes_any_batch_and_tokens():
    network, example = Tuned(), torch.randn(8, 182, 768)
    assert cpu_path.applies(example)
    session = exported(network, (example,), [(0, 1)])
    for x in example, torch.randn(1, 1, 768), torch.randn(3, 31, 768):
        torch.testing.assert_close(session(x), network(x))


@pytest.mark.parametrize("binning", BINNINGS)
def test_lengths_stay_an_input_and_padding_stays_out(binning):
    layer = HistogramLayer(24, 4, binning=binning)
    session = exported(layer, (torch.randn(2, 9, 24), torch.tensor([9, 4])), [(0, 1), (0,)])
    x, lengths = torch.randn(4, 17, 24), torch.tensor([17, 0, 3, 11])
    x[3, 11:] = torch.nan
    torch.testing.assert_close(session(x, lengths), layer(x, lengths))
    assert session(x, torch.tensor([18, 0, -1, 11])).isnan().all(1).tolist() == [True, False, True, False]


def test_the_2d_layer_takes_any_batch_and_map():
    layer = HistogramLayer2d(6, 4, (2, 3))
    session, x = exported(layer, (torch.randn(2, 6, 5, 7),), [(0, 2, 3)]), torch.randn(1, 6, 9, 4)
    torch.testing.assert_close(session(x), layer(x))
