"""An adapter's weights."""

from torch import Tensor, nn
from torch.nn import functional


class Bottleneck(nn.Module):
    def __init__(self, width: int, reduction: int, starts_at_zero: bool) -> None:
        super().__init__()
        units = max(1, width // reduction)
        self.down = nn.Linear(width, units)
        self.up = nn.Linear(units, width)
        for parameter in (self if starts_at_zero else self.up).parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, lengths: None) -> Tensor:
        """(batch, tokens, width) -> the same"""
        return _project(self.up, _project(self.down, x).relu())


def _project(layer: nn.Linear, x: Tensor) -> Tensor:
    # In a half-precision model it is cheaper to cast the weights down than the tokens up.
    return functional.linear(x, layer.weight.to(x.dtype), layer.bias.to(x.dtype))
