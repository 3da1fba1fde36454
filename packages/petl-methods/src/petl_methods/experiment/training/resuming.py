"""Interrupting a run, and resuming it at the same step."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint

from petl_methods.experiment.training.progress import Progress

logger = logging.getLogger(__name__)


class _InterruptError(Exception):
    """Carries Ctrl-C past Lightning, which would turn it into an exit."""


def _interrupt(*_: object) -> NoReturn:
    raise _InterruptError


def _handle_signals(handler: Callable[..., None]) -> dict[signal.Signals, Any]:
    """Sets the handler of Ctrl-C and SIGTERM, where Python allows it, and returns the earlier ones."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}


@contextmanager
def interruptible(resumable: bool) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block with a KeyboardInterrupt."""
    earlier = _handle_signals(_interrupt)
    try:
        yield
    except _InterruptError:
        advice = " Repeat the run, without overwriting it, to resume." if resumable else ""
        raise KeyboardInterrupt(f"interrupted.{advice}") from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Resumption(Checkpoint):
    """Resumes from `path`, and saves to it every so many seconds and on Ctrl-C or SIGTERM.

    The file counts in steps and not in Lightning's batches, so the hardware may change. It is written only when all
    that belongs to a step is done, so no validation is lost or repeated. Lightning calls a `Checkpoint` last.
    """

    def __init__(self, progress: Progress, path: Path, steps_per_epoch: int, seconds: float) -> None:
        self.progress, self.path, self.steps_per_epoch, self.seconds = progress, path, steps_per_epoch, seconds
        self.signalled = False

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        # The first process alone knows that it has finished clearing an overwritten run.
        if not trainer.strategy.broadcast(self.path.exists()):
            return
        progress = self.progress
        states = progress.load(self.path, module.model, trainer.optimizers[0])
        for callback in _callbacks(trainer):
            if callback.state_key in states:
                callback.load_state_dict(states[callback.state_key])
        if trainer.is_global_zero:
            module._loss_sum, module._loss_weight = torch.tensor(progress.loss_sum), progress.loss_weight
        _wind_forward(trainer, progress.step, self.steps_per_epoch)
        logger.info("Resuming at step %d of %d.", progress.step, module.recipe.epochs * self.steps_per_epoch)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.next_save = time.perf_counter() + self.seconds
        _handle_signals(self._defer)  # Only now, to replace Lightning's, which can leave in mid-step.

    def _defer(self, *_: object) -> None:
        """The first signal lets the step end and be saved; a second stops at once."""
        if self.signalled:
            _interrupt()
        self.signalled = True

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        ends_step = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        every = module.recipe.validate_every
        will_validate = trainer.should_stop or (every and trainer.global_step % every == 0)
        if ends_step and not will_validate and not trainer.is_last_batch:
            self._between_steps(trainer, module)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.is_last_batch and not trainer.should_stop:
            self._between_steps(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.fit_loop.total_batch_idx + 1 == trainer.global_step * trainer.accumulate_grad_batches:
            self._between_steps(trainer, module)

    def _between_steps(self, trainer: Trainer, module: Any) -> None:
        leaving, due = self.signalled, time.perf_counter() >= self.next_save
        if trainer.world_size > 1:  # A signal may reach one process only, or reach them in different steps.
            votes = torch.tensor([leaving, due], dtype=torch.int32, device=module.device)
            leaving, due = trainer.strategy.reduce(votes, reduce_op="sum").tolist()
        if not (leaving or due):
            return
        self.progress.loss_sum, self.progress.loss_weight = module._loss_so_far()
        if trainer.is_global_zero:
            states = {each.state_key: state for each in _callbacks(trainer) if (state := each.state_dict())}
            self.progress.save(self.path, module.model, trainer.optimizers[0], states)
        self.next_save = time.perf_counter() + self.seconds
        if leaving:
            trainer.strategy.barrier()  # A launcher kills the other processes once one has ended.
            _interrupt()


def _callbacks(trainer: Trainer) -> list[Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]  # Documented, but set from outside the class.


def _wind_forward(trainer: Trainer, step: int, steps_per_epoch: int) -> None:
    """Sets Lightning's counters, the loader and the schedule to where they stand after `step` steps."""
    accumulate = trainer.accumulate_grad_batches
    epoch, steps_into_epoch = divmod(step, steps_per_epoch)
    state = trainer.fit_loop.state_dict()

    def count(counters: dict[str, Any], total: int, current: int) -> None:
        counters["total"] = dict.fromkeys(counters["total"], total)
        counters["current"] = dict.fromkeys(counters["current"], current)

    count(state["epoch_progress"], epoch, epoch)
    if steps_into_epoch:
        for counters in state["epoch_progress"].values():
            counters.update(ready=epoch + 1, started=epoch + 1)
    count(state["epoch_loop.batch_progress"], step * accumulate, steps_into_epoch * accumulate)
    count(state["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"], step, steps_into_epoch)
    state["epoch_loop.state_dict"]["_batches_that_stepped"] = step
    loader = {"epoch": epoch, "given": steps_into_epoch * accumulate, "accumulate": accumulate}
    state["state_dict"]["combined_loader"] = [loader]
    trainer.fit_loop.load_state_dict(state)

    schedule: Any = trainer.lr_scheduler_configs[0].scheduler
    schedule.last_epoch = step
    for group, rate_at in zip(schedule.optimizer.param_groups, schedule.lr_lambdas, strict=True):
        group["lr"] = rate_at(step)
