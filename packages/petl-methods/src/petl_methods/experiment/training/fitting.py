"""The one training loop, on Lightning: resumable to the step, and the same on any number of devices."""

import logging
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import lightning.pytorch as lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from tqdm import tqdm

from petl_methods.experiment.files.runs import is_first_process
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training.devices import Placement, memory_advice
from petl_methods.experiment.training.progress import Progress, restore
from petl_methods.experiment.training.steps import Recipe

logger = logging.getLogger(__name__)


class Task(Protocol):
    """What `fit` trains. Items are numbered from 0 to `items`."""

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


class _Piece(NamedTuple):
    """One process's part of one accumulation of one step."""

    indices: np.ndarray
    scale: float
    weight: float
    seed: int
    ends_step: bool


class _InterruptError(Exception):
    """Carries Ctrl-C past Lightning, which would turn it into an exit."""


class _Loop(lightning.LightningModule):
    def __init__(self, task: Task, recipe: Recipe, hardware: Hardware, resume_file: Path, progress_bar: bool) -> None:
        super().__init__()
        self.task, self.recipe, self.hardware, self.resume_file = task, recipe, hardware, resume_file
        self.model = task.model
        self.placement = Placement.of(hardware)
        self.steps_per_epoch = recipe.steps_per_epoch(task.items)
        self.last_step = recipe.epochs * self.steps_per_epoch
        self.progress = Progress()
        self.progress_bar = progress_bar
        self.interrupted = False
        self.loss = task.loss
        if hardware.compile != "none":
            self.loss = torch.compile(task.loss, mode="reduce-overhead" if hardware.compile == "graphs" else None)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        vector_decay = self.recipe.weight_decay if self.recipe.decay_vectors else 0.0
        groups = [
            {"params": [tensor for tensor in trainable if tensor.ndim > 1], "weight_decay": self.recipe.weight_decay},
            {"params": [tensor for tensor in trainable if tensor.ndim <= 1], "weight_decay": vector_decay},
        ]
        self.optimizer = torch.optim.AdamW(groups, self.recipe.learning_rate, fused=True)
        # The first process alone knows that it has finished clearing an overwritten run.
        if self.trainer.strategy.broadcast(self.resume_file.exists()):
            self.progress = Progress.load(self.resume_file, self.model, self.optimizer)
            logger.info("Resuming at step %d of %d.", self.progress.step, self.last_step)
        return self.optimizer

    def train_dataloader(self) -> Iterator[int]:
        """Lightning counts pieces; `_pieces` is read in the step itself, where no look-ahead can upset the seeds."""
        finished = self.progress.is_out_of_patience(self.recipe)
        return iter(range(0 if finished else (self.last_step - self.progress.step) * self.hardware.accumulate))

    def _pieces(self) -> Iterator[_Piece]:
        accumulate, world = self.hardware.accumulate, self.trainer.world_size
        first_epoch, done = divmod(self.progress.step, self.steps_per_epoch)
        for epoch in range(first_epoch, self.recipe.epochs):
            for batch in self.recipe.batches(epoch, self.task.items)[done if epoch == first_epoch else 0 :]:
                # Lightning and DDP average over pieces; this makes that the mean over the whole batch.
                scale = accumulate * world / self.task.weight(batch)
                shares = np.array_split(batch, accumulate * world)
                for turn in range(accumulate):
                    piece = turn * world + self.global_rank
                    seed, last = self.recipe.seed_of(self.progress.step, piece), turn == accumulate - 1
                    if len(shares[piece]):
                        yield _Piece(shares[piece], scale, self.task.weight(shares[piece]), seed, last)
                    else:  # Every process must join every backward pass, even with nothing to add.
                        yield _Piece(batch[:1], 0.0, 0.0, seed, last)

    def on_train_start(self) -> None:
        self.pieces = self._pieces()
        # The loss is summed on the device, so that no step waits for it.
        self.loss_sum = torch.tensor(self.progress.loss_sum * self.trainer.is_global_zero, device=self.device)
        self.loss_weight = self.progress.loss_weight * self.trainer.is_global_zero
        self.started = time.perf_counter() - self.progress.seconds
        self.next_save = time.perf_counter() + self.hardware.checkpoint_seconds
        shown = self.progress_bar and self.trainer.is_global_zero
        self.bar = tqdm(
            total=self.last_step, initial=self.progress.step, desc="Training", disable=None if shown else True
        )

    def training_step(self, _: int) -> Tensor:
        self.piece = next(self.pieces)
        torch.manual_seed(self.piece.seed)
        batch = self.task.batch(self.piece.indices)
        if self.device.type == "cuda":
            batch = tuple(tensor if tensor.is_cuda else tensor.pin_memory() for tensor in batch)
        loss = self.loss(*(tensor.to(self.device, non_blocking=True) for tensor in batch))
        if self.piece.weight:
            self.loss_sum += loss.detach()
            self.loss_weight += self.piece.weight
        return loss * self.piece.scale

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] = self.recipe.rate_at(self.progress.step, self.task.items)
        if self.recipe.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)

    def on_train_batch_end(self, *_: Any) -> None:
        if not self.piece.ends_step:
            return
        self.progress.step += 1
        self.bar.update()
        step = self.progress.step
        if step % (self.recipe.validate_every or self.steps_per_epoch) == 0 or step == self.last_step:
            self._validate()
        leaving = self.interrupted or self.trainer.received_sigterm
        if self.trainer.is_global_zero and (leaving or time.perf_counter() >= self.next_save):
            self._save()
        if leaving:
            raise _InterruptError

    def _validate(self) -> None:
        with self.placement.evaluating(self.model):
            scores = self.task.validate()
        sums = torch.stack([self.loss_sum, self.loss_sum.new_tensor(self.loss_weight)])
        loss_sum, loss_weight = self.trainer.strategy.reduce(sums, reduce_op="sum").tolist()
        self.loss_sum.zero_()
        self.loss_weight = 0.0
        self.progress.seconds = time.perf_counter() - self.started
        epoch = self.progress.step / self.steps_per_epoch
        row = {"epoch": epoch, "step": self.progress.step, "seconds": self.progress.seconds}
        row["train_loss"] = loss_sum / loss_weight
        self.progress.add(
            row | {f"validation_{name}": score for name, score in scores.items()}, self.model, self.recipe
        )
        self.trainer.should_stop = self.progress.is_out_of_patience(self.recipe)
        summary = f"epoch {epoch:.4g}, validation " + ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
        self.bar.set_postfix_str(summary)
        if self.bar.disable:
            logger.info("%s", summary)

    def _save(self) -> None:
        began = time.perf_counter()
        self.progress.seconds = began - self.started
        self.progress.loss_sum, self.progress.loss_weight = self.loss_sum.item(), self.loss_weight
        self.progress.save(self.resume_file, self.model, self.optimizer)
        self.next_save = time.perf_counter() + self.hardware.checkpoint_seconds

    def on_train_end(self) -> None:
        self.bar.close()


@contextmanager
def _interrupts_deferred(loop: _Loop) -> Iterator[None]:
    """The first Ctrl-C lets the step end and be saved; a second stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def defer(*_: object) -> None:
        if loop.interrupted:
            raise _InterruptError
        loop.interrupted = True

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield
    except _InterruptError:
        raise KeyboardInterrupt("interrupted. Repeat the command, without --overwrite, to resume.") from None
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def _lightning_quiet() -> Iterator[None]:
    """Hides Lightning's banners and its advice about loaders and loggers that this loop does not use."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [each.level for each in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        for each in loggers:
            each.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for each, level in zip(loggers, levels, strict=True):
                each.setLevel(level)


def fit(task: Task, recipe: Recipe, hardware: Hardware, resume_file: Path, progress_bar: bool = False) -> Progress:
    """Trains `task.model`, resuming from `resume_file` if it exists, and leaves it with its best weights."""
    loop = _Loop(task, recipe, hardware, resume_file, progress_bar and is_first_process())
    placement = loop.placement
    on_gpu, several = placement.device.type == "cuda", hardware.devices * hardware.nodes > 1
    placement.store_frozen_weights(task.model)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    task.model.train()
    with _lightning_quiet(), _interrupts_deferred(loop), memory_advice():
        lightning.Trainer(
            accelerator=placement.device.type,
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            strategy="ddp" if several else "auto",
            # Alone, a run must not take on the ranks of the SLURM job around it.
            plugins=None if several else LightningEnvironment(),
            precision="bf16-mixed" if placement.bf16 else "32-true",
            sync_batchnorm=on_gpu and several,
            accumulate_grad_batches=hardware.accumulate,
            max_epochs=1,  # Epochs, validation and checkpoints are `_Loop`'s, so that they can fall on any step.
            use_distributed_sampler=False,
            barebones=True,
        ).fit(loop)
    restore(task.model, loop.progress.best_weights)
    task.model.eval()
    return loop.progress
