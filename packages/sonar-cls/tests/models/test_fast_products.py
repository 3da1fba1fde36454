import pytest
import torch
from sonar_cls.models.fast_products import OneDnn
from torch import nn

LAYERS = {
    "linear": lambda: nn.Linear(9, 5),
    "no bias": lambda: nn.Linear(9, 5, bias=False),
    "whisper's first": lambda: nn.Conv1d(4, 6, 3, padding=1),
    "whisper's second": lambda: nn.Conv1d(4, 6, 3, stride=2, padding=1),
    "a stem": lambda: nn.Sequential(nn.Conv1d(4, 6, 3), nn.GELU(), nn.Conv1d(6, 6, 3), nn.GELU("tanh")),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(9, 5)),
    "grouped": lambda: nn.Conv1d(4, 6, 3, groups=2),
    "dilated": lambda: nn.Conv1d(4, 6, 2, dilation=2),
    "same": lambda: nn.Conv1d(4, 6, 3, padding="same"),
}


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
@torch.no_grad()
def test_a_layer_gives_what_torch_gives(make):
    torch.manual_seed(0)
    layer, strided = make(), torch.randn(3, 9, 8).mT[:, ::2]
    with OneDnn():
        outputs = [layer(strided), layer(strided[:2].contiguous())]
    torch.testing.assert_close(outputs, [layer(strided), layer(strided[:2])])
