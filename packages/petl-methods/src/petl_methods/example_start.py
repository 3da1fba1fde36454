"""Starting weights from the tokens that reach them in one example batch."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from petl_methods.errors import TuningError
from petl_methods.tuning import Tuning


@torch.no_grad()
def start_from_example(model: nn.Module, tuning: Tuning, example: Callable[[Any], object] | None) -> None:
    """Call `start_from(tokens)`, with tokens (n, width) free of padding, on branches whose `wants_example` is true."""
    waiting = {branch.weights for branch in tuning.branches if getattr(branch.weights, "wants_example", False)}
    if not waiting:
        return
    if example is None:
        raise TuningError("an adaptive start needs data. Pass example=lambda model: model(batch) to attach.")
    seen: dict[Any, list[Tensor]] = defaultdict(list)

    def record(weights: nn.Module, args: tuple[Tensor, Tensor | None], output: Tensor) -> Tensor:
        x, lengths = args
        real = None if lengths is None else torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        seen[weights].append(x.flatten(0, 1) if real is None else x[real])
        # Weights that have not started yet must not disturb what later blocks see.
        return torch.zeros_like(output)

    modes = {module: module.training for module in model.modules()}
    handles = [weights.register_forward_hook(record) for weights in waiting]
    try:
        example(model.eval())
    finally:
        for handle in handles:
            handle.remove()
        for module, training in modes.items():
            module.training = training
    if len(seen) < len(waiting):
        raise TuningError("example did not run every chosen block. It must call the model on one batch.")
    for weights, tokens in seen.items():
        weights.start_from(torch.cat(tokens))
