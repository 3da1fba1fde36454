"""Training a task with Lightning: resumable to the step, and the same on any number of devices."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment, SLURMEnvironment

from petl_methods.atomic import record_written
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training.callbacks import Curves, Patience
from petl_methods.experiment.training.devices import Placement, memory_advice, unplanned_attention
from petl_methods.experiment.training.history import History
from petl_methods.experiment.training.launchers import launcher_of
from petl_methods.experiment.training.loaders import TaskData
from petl_methods.experiment.training.module import TaskModule
from petl_methods.experiment.training.progress import Progress, restore
from petl_methods.experiment.training.resuming import Resumption, interruptible
from petl_methods.experiment.training.steps import Recipe
from petl_methods.experiment.training.task import Task


def fit(
    task: Task,
    recipe: Recipe,
    hardware: Hardware,
    resume_file: Path | None,
    progress_bar: bool = False,
    *,
    logger: Literal["tensorboard"] | Logger | None = None,
    callbacks: Sequence[Callback] = (),
) -> History:
    """Trains `task.model`, and leaves it with its best weights.

    Args:
        task: What to train.
        recipe: How to optimise, and which epoch to keep.
        hardware: Where to train.
        resume_file: Training resumes from it if it exists, and saves to it. With None, nothing is saved.
        progress_bar: Show one.
        logger: Any of Lightning's, or "tensorboard", which writes to `logs` beside `resume_file`.
        callbacks: Lightning's or your own. Their state is kept in `resume_file`.
    """
    placement, progress = Placement.of(hardware), Progress()
    on_gpu, several = placement.device.type == "cuda", hardware.devices * hardware.nodes > 1
    steps_per_epoch = recipe.steps_per_epoch(task.items)
    has_own_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    curves = Curves(progress, steps_per_epoch, recipe.epochs * steps_per_epoch, progress_bar and not has_own_bar)
    callbacks = [curves, *([] if recipe.patience is None else [Patience(progress, recipe)]), *callbacks]
    if resume_file is not None:
        callbacks.append(Resumption(progress, resume_file, steps_per_epoch, hardware.checkpoint_seconds))
    folder = Path("lightning_logs") if resume_file is None else resume_file.parent
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    with _lightning_quiet(), interruptible(resume_file is not None), memory_advice(), unplanned_attention():
        trainer = Trainer(
            accelerator=placement.device.type,
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            strategy="ddp" if several else "auto",
            plugins=_cluster(hardware),
            precision="bf16-mixed" if placement.steps_in_bf16 else "32-true",
            sync_batchnorm=on_gpu and several,
            accumulate_grad_batches=hardware.accumulate,
            max_epochs=recipe.epochs,
            val_check_interval=recipe.validate_every * hardware.accumulate if recipe.validate_every else None,
            check_val_every_n_epoch=None if recipe.validate_every else 1,
            num_sanity_val_steps=0,
            callbacks=callbacks,
            logger=_logger(logger, folder),
            log_every_n_steps=min(50, steps_per_epoch),
            default_root_dir=folder,
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
            enable_progress_bar=has_own_bar,
            enable_model_summary=False,
        )
        _require_all_processes(trainer, hardware)
        with placement.rounded_frozen_weights(task.model):
            trainer.fit(TaskModule(task, recipe, hardware.compile), TaskData(task, recipe))
    if not progress.curves:
        raise InputError("a callback stopped training before the first validation, so there are no weights to keep.")
    restore(task.model, progress.best_weights)
    task.model.eval()
    return History(progress.curves, progress.best, progress.seconds)


def _logger(asked: str | Logger | None, folder: Path) -> Logger | bool:
    if not isinstance(asked, str):
        return asked or False
    if asked != "tensorboard":
        raise InputError(f'logger must be "tensorboard" or a Lightning logger, not "{asked}".')
    return _RunLogs(folder)


class _RunLogs(TensorBoardLogger):
    """One folder for the run, so that a resumed run continues its curves. Its files count among the run's."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, name="", version="logs", default_hp_metric=False)

    def save(self) -> None:
        """Lightning calls this before the first step, so the files of a killed run are known too."""
        super().save()
        logs = Path(self.log_dir)
        record_written(logs / self.NAME_HPARAMS_FILE, *logs.glob("events.out.tfevents.*"))


def _cluster(hardware: Hardware) -> ClusterEnvironment | None:
    """None leaves Lightning to recognise torchrun, LSF or MPI."""
    launcher = launcher_of(hardware)
    if launcher == "srun":
        return SLURMEnvironment(auto_requeue=False)  # Requeueing would resume from a second checkpoint of its own.
    if launcher != "self":
        return None
    environment = LightningEnvironment()
    environment.set_global_rank(0)  # Loggers took their rank from the SLURM job around this run. DDP sets it anew.
    return environment


def _require_all_processes(trainer: Trainer, hardware: Hardware) -> None:
    """For the launchers that only Lightning knows, and for none at all, where it would wait for the other nodes."""
    processes = trainer.world_size
    has_no_launcher = isinstance(getattr(trainer.strategy, "cluster_environment", None), LightningEnvironment)
    if has_no_launcher and "MASTER_ADDR" not in os.environ:
        processes = hardware.devices
    if processes != hardware.devices * hardware.nodes:
        raise InputError(
            f"hardware.devices {hardware.devices} on hardware.nodes {hardware.nodes} needs "
            f"{hardware.devices * hardware.nodes} processes, but this job has {processes}. Use srun or torchrun."
        )


@contextmanager
def _lightning_quiet() -> Iterator[None]:
    """Hides Lightning's banners, and its advice on Trainer options that a caller of `fit` cannot set."""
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
