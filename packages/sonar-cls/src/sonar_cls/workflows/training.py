"""One training run, from a corpus on disk to a finished run folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import petl_methods as petl
from petl_methods.experiment.files import RunFolder, is_first_process, write_json

from sonar_cls.data.corpora.manifest import PARTS, Manifest
from sonar_cls.data.splits.splitting import Split, is_paper_split, save_split
from sonar_cls.models.runs import CHOICE, SPLIT, WEIGHTS, as_asked, as_config, run_folder, stored_settings
from sonar_cls.settings import AUTO, TUNING, Paths, TrainSettings, feature_settings
from sonar_cls.workflows.retraining import keeping_earlier_split, split_to_resume
from sonar_cls.workflows.tasks import TASKS, Task

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger
    from petl_methods.experiment.training import TaskData, TaskModule

    from sonar_cls.training.preparation import Prepared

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

    from sonar_cls.pages.report import write_report
    from sonar_cls.training.preparation import prepare

    began = time.perf_counter()
    if settings.method == AUTO:
        settings, choice = _chosen(task, manifest, split, settings, progress, in_steps=bool(logger or callbacks))
    prepared = prepare(manifest, split, settings, task.objective, progress)
    settings, labelling, summary = prepared.settings, prepared.labelling, petl.summary(prepared.labelling.model)
    placement, segments = labelling.placement, labelling.segments
    log.info("%s, on %s.", str(summary).partition("\n")[0], placement.describe())

    inputs = {"split": split.fingerprint, "segments": len(segments)}
    with run.claimed(asked, as_config(data, settings), inputs, overwrite):
        if is_first_process(settings.hardware):
            save_split(run.path / SPLIT, manifest, split)
            if choice:
                write_json(run.path / CHOICE, choice)
        cost = _fit(prepared, run, progress, logger, callbacks) or {
            "training_seconds": time.perf_counter() - began,
            "peak_memory_bytes": placement.peak_memory_bytes(),
            "hardware": placement.describe(),
        }
        logits = {"validation": labelling.logits("validation") if prepared.held_out is None else prepared.held_out}
        logits["test"] = labelling.logits("test")
        first = replace(segments, entries=split.first) if split.first else None
        results = task.scorer(segments, labelling.rows, logits, settings, first)
        used = segments.entry_index[list({*chain(*labelling.rows.values())})]
        metrics = {
            "task": settings.task,
            "method": "+".join(map(str, summary.methods)),
            "backbone": settings.backbone,
            "readout": settings.readout,
            "corpus": manifest.corpus,
            "synthetic": manifest.synthetic,
            "classes": list(manifest.classes),
            "silence": asdict(segments.silence(labelling.training_rows, feature_settings(settings))),
            "split": {
                "kind": split.kind,
                "description": split.description,
                "fingerprint": split.fingerprint,
                "is_papers": is_paper_split(manifest, split),
                "segments": {part: sum(split.parts[i] == part for i in used) for part in PARTS},
            },
            "notes": [*manifest.notes, *split.notes, *prepared.notes],
            "caveats": results.caveats,
            "leaks": list(leaks),
            "trainable_parameters": summary.trainable_parameters,
            "total_parameters": summary.total_parameters,
            **cost,
            **({"auto": choice} if choice else {}),
            "validation": {"loss": labelling.scores(logits["validation"], labelling.rows["validation"])["loss"]}
            | results.validation,
            "test": results.test,
            **({"test_on_first_labels": results.test_on_first_labels} if first else {}),
        }
        if is_first_process(settings.hardware):
            petl.save(labelling.model, run.path / WEIGHTS)
            results.write(run.path)
            write_report(run.path, manifest, settings, metrics)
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

    from sonar_cls.training.preparation import prepare

    settings = settings or TrainSettings()
    task = TASKS[settings.task]
    manifest, split = task.divide(task.read(data, settings), settings.split)
    if settings.method == AUTO:
        settings, _ = _chosen(task, manifest, split, settings, False, in_steps=True)
    prepared = prepare(manifest, split, settings, task.objective, False, holds_out=True)
    return TaskModule(prepared.labelling, prepared.recipe), TaskData(prepared.labelling, prepared.recipe)


def _chosen(
    task: Task, manifest: Manifest, split: Split, settings: TrainSettings, progress: bool, *, in_steps: bool
) -> tuple[TrainSettings, dict[str, Any] | None]:
    """The settings with a method in place of "auto", and the account of its search."""
    from sonar_cls.training.automatic.choice import choose
    from sonar_cls.training.resolving import token_settings
    from sonar_cls.training.segments import require_headers

    if given := token_settings(settings):
        log.info("`%s` is for the token readout, which auto does not try, so `method` is %s.", given[0], TUNING)
        return replace(settings, method=TUNING), None
    if not settings.skip_unreadable:
        require_headers(manifest.entries)
    return choose(manifest, split, settings, task.objective, progress, in_steps=in_steps)


def _fit(
    prepared: "Prepared",
    run: RunFolder,
    progress: bool,
    logger: "Literal['tensorboard'] | Logger | None",
    callbacks: "Sequence[Callback]",
) -> dict[str, Any] | None:
    """What training cost; None if the model was fitted in closed form."""
    if prepared.held_out is not None:
        if logger or callbacks:
            log.warning("This model is fitted in closed form, with no steps for a logger or a callback to see.")
        return None
    from petl_methods.experiment.training import fit  # Lightning is slow to import.

    labelling, hardware = prepared.labelling, prepared.settings.hardware
    trained = fit(labelling, prepared.recipe, hardware, run.resume_file, progress, logger=logger, callbacks=callbacks)
    if is_first_process(hardware):
        trained.write_curves(run.path)
    return trained.cost(labelling.placement)
