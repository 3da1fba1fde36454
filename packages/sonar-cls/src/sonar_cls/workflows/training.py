"""One training run, from a corpus on disk to a finished run folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import petl_methods as petl
from petl_methods.experiment.files import RunFolder, is_first_process, write_json

from sonar_cls.data.splits.splitting import is_paper_split, save_split
from sonar_cls.models.runs import CHOICE, SPLIT, WEIGHTS, as_asked, as_config, run_folder, stored_settings
from sonar_cls.paths import Paths
from sonar_cls.settings import AUTO, TrainSettings
from sonar_cls.workflows.retraining import keeping_earlier_split, split_to_resume
from sonar_cls.workflows.tasks import TASKS, Prepared

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger
    from petl_methods.experiment.training import TaskData, TaskModule

log = logging.getLogger(__name__)


def train(
    data: Paths,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
    logger: "Literal['tensorboard'] | Logger | None" = None,
    callbacks: "Sequence[Callback]" = (),
) -> dict[str, Any]:
    """Train a classifier or a detector, test it on other recordings, and save the run.

    Args:
        data: Folders of class folders, CSVs or known corpora. For detection, annotated recordings.
        out: The run folder. An unfinished run there is resumed.
        settings: How to train.
        overwrite: Replace the run that is there. If the data has changed, its test set is kept.
        progress: Show progress bars.
        logger: Also log the curves for TensorBoard, in the run's logs folder; or, in Python, to a Lightning logger.
        callbacks: Lightning's. With these or a logger, "auto" ends in a tuning, since a frozen model takes no steps.

    Returns:
        The contents of the run's metrics.json.
    """
    settings = settings or TrainSettings()
    task, run = TASKS[settings.task], run_folder(out)
    asked = as_config(data, settings) if overwrite else as_asked(run, data, settings)
    run.check_free(asked, overwrite)
    progress, manifest = progress and is_first_process(settings.hardware), task.read(data, settings)
    choice = None
    if not overwrite and run.is_started and run.resume_file.exists():
        # It goes on with what was chosen for it, whatever would be chosen now.
        choice = run.read_json(CHOICE) if (run.path / CHOICE).exists() else None
        settings = replace(stored_settings(run), hardware=settings.hardware)
        manifest, split = split_to_resume(task, manifest, settings, run)
    else:
        settings = keeping_earlier_split(task, manifest, settings, run)
        manifest, split = task.divide(manifest, settings.split)
    for note in (*manifest.notes, *split.notes):
        log.info("%s", note)
    for leak in (leaks := task.cautions(manifest, split, {}).warnings):
        log.warning("%s", leak)

    from sonar_cls.pages.bins import learned_bins
    from sonar_cls.pages.report import write_report

    began = time.perf_counter()
    if settings.method == AUTO:
        settings, choice = task.choose(manifest, split, settings, progress, in_steps=bool(logger or callbacks))
    prepared = task.prepare(manifest, split, settings, progress)
    settings, placement = prepared.settings, prepared.placement
    inputs = {"split": split.fingerprint, "segments": prepared.size}
    with run.claimed(asked, as_config(data, settings), inputs, overwrite):
        if is_first_process(settings.hardware):
            save_split(run.path / SPLIT, manifest, split)
            if choice:
                write_json(run.path / CHOICE, choice)
        cost = _fit(prepared, run, progress, logger, callbacks)
        results = prepared.scored(split)
        cost = cost or {
            "training_seconds": time.perf_counter() - began,
            "peak_memory_bytes": placement.peak_memory_bytes(),
            "hardware": placement.describe(),
        }
        metrics = {
            "task": settings.task,
            "method": "+".join(map(str, petl.summary(prepared.model).methods)),
            "backbone": settings.backbone,
            "readout": settings.readout,
            "corpus": manifest.corpus,
            "synthetic": manifest.synthetic,
            "classes": list(manifest.classes),
            "split": {
                "kind": split.kind,
                "description": split.description,
                "fingerprint": split.fingerprint,
                "is_papers": is_paper_split(manifest, split),
                "segments": results.segments,
            },
            "notes": [*manifest.notes, *split.notes, *prepared.notes],
            "caveats": results.caveats,
            "leaks": list(leaks),
            **results.facts,
            **cost,
            **({"auto": choice} if choice else {}),
            "validation": results.validation,
            "test": results.test,
            **({"test_on_first_labels": results.test_on_first_labels} if split.first else {}),
        }
        if is_first_process(settings.hardware):
            petl.save(prepared.model, run.path / WEIGHTS)
            results.write(run.path)
            write_report(run.path, manifest, settings, metrics, learned_bins(prepared.steps, placement))
            run.finish(metrics)
    return metrics


def lightning_modules(data: Paths, settings: TrainSettings | None = None) -> "tuple[TaskModule, TaskData]":
    """What `train` would fit, as a LightningModule and a LightningDataModule for a Trainer of your own.

    The validation data is always held out, even where `train` would refit a frozen readout to it.

    Args:
        data: As in `train`.
        settings: As in `train`. The module's `model` is the network, and `petl_methods.save` saves it.
    """
    from petl_methods.experiment.training import TaskData, TaskModule

    settings = settings or TrainSettings()
    task = TASKS[settings.task]
    manifest, split = task.divide(task.read(data, settings), settings.split)
    if settings.method == AUTO:
        settings, _ = task.choose(manifest, split, settings, False, in_steps=True)
    steps = task.prepare(manifest, split, settings, False, holds_out=True).steps
    assert steps is not None
    return TaskModule(*steps), TaskData(*steps)


def _fit(
    prepared: Prepared,
    run: RunFolder,
    progress: bool,
    logger: "Literal['tensorboard'] | Logger | None",
    callbacks: "Sequence[Callback]",
) -> dict[str, Any] | None:
    """What training cost; None if the model was fitted in closed form."""
    if (steps := prepared.steps) is None:
        if logger or callbacks:
            log.warning("This model is fitted in closed form, with no steps for a logger or a callback to see.")
        return None
    from petl_methods.experiment.training import fit  # Lightning is slow to import.

    hardware = prepared.settings.hardware
    trained = fit(*steps, hardware, run.resume_file, progress, logger=logger, callbacks=callbacks)
    if is_first_process(hardware):
        trained.write_curves(run.path)
    return trained.cost(prepared.placement)
