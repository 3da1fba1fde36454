"""Training until validation stops improving, with no end known at the start."""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch.optim import Optimizer

# A smaller fall of the loss, as a share of it and in nats per token, is no improvement.
_LEAST_SHARE, _LEAST_FALL = 0.003, 0.005


class Plateau(Callback):
    """Halves the rate at each validation that brings no improvement, and ends training at the `patience`-th.

    A lower loss or a higher CIDEr-D will do. CIDEr-D can stay at 0 while new words are learnt, and on few clips it goes
    on rising after the loss has turned.
    """

    def __init__(self, patience: int) -> None:
        self.patience, self.lowest, self.highest, self.setbacks = patience, math.inf, 0.0, 0

    @property
    def has_ended(self) -> bool:
        return self.setbacks >= self.patience

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop |= self.has_ended

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] = module.recipe.learning_rate / 2**self.setbacks

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        loss, cider_d = (float(trainer.callback_metrics.get(f"validation_{name}", 0)) for name in ("loss", "cider_d"))
        self.setbacks += loss > self.lowest - max(_LEAST_SHARE * loss, _LEAST_FALL) and cider_d <= self.highest
        self.lowest, self.highest = min(self.lowest, loss), max(self.highest, cider_d)
        trainer.should_stop |= self.has_ended

    def state_dict(self) -> dict[str, Any]:
        return {"lowest": self.lowest, "highest": self.highest, "setbacks": self.setbacks}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
