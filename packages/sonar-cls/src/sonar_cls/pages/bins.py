"""What a model's histogram layers learned: where each bin lies among the values that reach it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from petl_methods.experiment.training import Placement, Recipe, Task

_ITEMS, _BATCH, _STEPS = 16, 4, 40
# Each bin's picture runs over all but these percents of its inputs at either end, and then this much further.
_TAIL, _MARGIN = 0.5, 0.25


@dataclass(frozen=True)
class Bin:
    """Places run from 0 to 1 across its picture, and may lie outside it.

    Attributes:
        heights: The distribution of its inputs, with 1 at the peak.
        centre: Where it answers most.
        reach: From there to where its width takes the distance to 1.
        share: Its part of the layer's output.
    """

    heights: list[float]
    centre: float
    reach: float
    share: float


def learned_bins(steps: "tuple[Task, Recipe] | None", placement: "Placement") -> list[list[Bin]]:
    """For each histogram layer of a trained model, on a few items from all over its training data."""
    import torch

    modules = steps[0].model.modules() if steps else ()
    layers: list[Any] = [each for each in modules if type(each).__name__ == "HistogramLayer"]
    if not (steps and layers):
        return []
    task, inputs, outputs = steps[0], defaultdict(list), defaultdict(list)

    def keep(layer: Any, given: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        with torch.autocast(output.device.type, enabled=False):
            inputs[layer].append((given[0].flatten(0, 1).float() @ layer.projection.float().T).cpu())
        outputs[layer].append(output.reshape(-1, layer.bins).float().cpu())

    hooks = [layer.register_forward_hook(keep) for layer in layers]
    items = np.unique(np.linspace(0, task.items - 1, _ITEMS).astype(int))
    try:
        with placement.evaluating(task.model):
            for first in range(0, len(items), _BATCH):
                task.loss(*(each.to(placement.device) for each in task.batch(items[first : first + _BATCH])))
    finally:
        for hook in hooks:
            hook.remove()
    return [
        [
            # The layer adds its `centers` to the input, so a bin lies at their negative.
            _bin(values.numpy(), -float(offset), abs(float(width)), float(share))
            for values, offset, width, share in zip(
                torch.cat(seen).T,
                layer.centers.detach(),
                layer.widths.detach(),
                torch.cat(outputs[layer]).mean(dim=0),
                strict=True,
            )
        ]
        for layer, seen in inputs.items()
    ]


def _bin(values: np.ndarray, centre: float, sharpness: float, share: float) -> Bin:
    values = np.nan_to_num(values.astype(float))
    low, high = np.percentile(values, [_TAIL, 100 - _TAIL]).tolist()
    span = (1 + 2 * _MARGIN) * max(high - low, 1e-6)
    low = (low + high - span) / 2
    counts, _ = np.histogram(values, _STEPS, (low, low + span))
    return Bin((counts / counts.max()).tolist(), (centre - low) / span, 1 / max(sharpness, 1e-6) / span, share)
