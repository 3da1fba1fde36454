"""Training until validation stops improving, with no end known at the start."""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch.optim import Optimizer

# A smaller fall of the loss, as a share of it and in nats per token, is no improvement.
_LEAST_SHARE, _LEAST_FALL = 0.003, 0.005


class Plateau(Callback):
    """Halves the rate at each validation that brings no lower loss, and ends training at the `patience`-th.

    It watches the loss, since CIDEr-D can stay at 0 while new words are learnt, and at its ceiling afterwards.
    """

    def __init__(self, patience: int) -> None:
        self.patience, self.lowest, self.setbacks = patience, math.inf, 0

    @property
    def has_ended(self) -> bool:
        return self.setbacks >= self.patience

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop |= self.has_ended

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] = module.recipe.learning_rate / 2**self.setbacks

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        loss = trainer.callback_metrics["validation_loss"].item()
        self.setbacks += loss > self.lowest - max(_LEAST_SHARE * loss, _LEAST_FALL)
        self.lowest = min(self.lowest, loss)
        trainer.should_stop |= self.has_ended

    def state_dict(self) -> dict[str, Any]:
        return {"lowest": self.lowest, "setbacks": self.setbacks}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
