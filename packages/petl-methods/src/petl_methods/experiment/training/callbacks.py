"""What `fit` adds to a plain Trainer: the curves, the best weights and patience."""

import logging
import time
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from tqdm import tqdm

from petl_methods.experiment.training.progress import Progress
from petl_methods.experiment.training.steps import Recipe

logger = logging.getLogger(__name__)


class Curves(Callback):
    """Keeps `progress` up to date, and shows it."""

    def __init__(self, progress: Progress, steps_per_epoch: int, last_step: int, show_bar: bool) -> None:
        self.progress, self.steps_per_epoch, self.last_step = progress, steps_per_epoch, last_step
        self.show_bar = show_bar
        self.bar: tqdm | None = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.started = time.perf_counter() - self.progress.seconds
        if self.show_bar and trainer.is_global_zero:
            self.bar = tqdm(total=self.last_step, initial=self.progress.step, desc="Training", disable=None)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if self.bar is not None:
            self.bar.update(trainer.global_step - self.progress.step)
        self.progress.step, self.progress.seconds = trainer.global_step, time.perf_counter() - self.started
        if self.progress.step == self.last_step:
            trainer.should_stop = True  # Only this makes Lightning validate a last step that is off its interval.

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        progress = self.progress
        progress.seconds = time.perf_counter() - self.started
        epoch = progress.step / self.steps_per_epoch
        row = {"epoch": epoch, "step": progress.step, "seconds": progress.seconds}
        progress.add(row | module._scores, module.model, module.recipe)
        scores = (f"{name} {score:.3f}" for name, score in module._scores.items() if name != "train_loss")
        summary = f"epoch {epoch:.4g}, validation " + ", ".join(each.removeprefix("validation_") for each in scores)
        if self.bar is None or self.bar.disable:
            logger.info("%s", summary)
        else:
            self.bar.set_postfix_str(summary)

    def on_train_end(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


class Patience(EarlyStopping):
    """Lightning's early stopping. It resumes from the curves, which every resume file has."""

    def __init__(self, progress: Progress, recipe: Recipe) -> None:
        assert recipe.patience is not None
        mode = "min" if recipe.stop_on == "loss" else "max"
        monitor = f"validation_{recipe.stop_on}"
        super().__init__(monitor, patience=recipe.patience, mode=mode, check_on_train_epoch_end=False)
        self.progress = progress

    def state_dict(self) -> dict[str, Any]:
        return {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if watched := [row[self.monitor] for row in self.progress.curves]:
            best = min(watched) if self.mode == "min" else max(watched)
            self.best_score = torch.tensor(best, dtype=torch.float64)
            self.wait_count = len(watched) - 1 - watched.index(best)
            trainer.should_stop |= self.wait_count >= self.patience
