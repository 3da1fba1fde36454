"""What a task package hands to training."""

from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn


class Task(Protocol):
    """A model with its data and its loss. Items are numbered from 0 to `items`."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def items(self) -> int: ...

    def weight(self, indices: np.ndarray) -> float:
        """What the summed loss of these items is divided by: their count, class weights or tokens."""

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        """The arguments of `loss`, on any device. Torch's generators are seeded for this step."""

    def loss(self, *batch: Any) -> Tensor:
        """The loss summed over the batch."""

    def validate(self) -> dict[str, float]:
        """`loss` and other scores, equal on every process (see `map_batches`). Called in eval mode."""
