"""One training run, from a corpus on disk to a finished run folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import petl_methods as petl
from petl_methods.experiment.files import RunFolder, is_first_process, write_json
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.training import Placement

from sonar_cls.data.audits.cautions import warnings_for
from sonar_cls.data.audits.inputs import read_data, split_data
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split, is_paper_split, save_split
from sonar_cls.models.runs import CHOICE, SPLIT, WEIGHTS, as_config, run_folder
from sonar_cls.pages.report import write_report
from sonar_cls.settings import AUTO, TrainSettings, resolved_for_corpus
from sonar_cls.training.automatic.choice import choose
from sonar_cls.training.preparation import Prepared, prepare
from sonar_cls.training.retraining import keeping_earlier_split
from sonar_cls.training.scales import with_detection_scale
from sonar_cls.training.scoring import RESULTS
from sonar_cls.training.segments import require_headers

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger
    from petl_methods.experiment.training import TaskData, TaskModule

log = logging.getLogger(__name__)


def train(
    data: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
    logger: "Literal['tensorboard'] | Logger | None" = None,
    callbacks: "Sequence[Callback]" = (),
) -> dict[str, Any]:
    """Trains on `data`, tests the best epoch, and returns the contents of `out`/metrics.json.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV. For detection, a folder of annotated recordings.
        out: The run folder. An unfinished run there with the same settings is resumed.
        settings: How to train.
        overwrite: Replace the run that is in `out`. If the data has changed, its test set is kept.
        progress: Show progress bars.
        logger: Also log the curves to TensorBoard, in `out`/logs, or to a Lightning logger.
        callbacks: Lightning's. A frozen, pooled readout takes no steps, so it calls neither these nor a logger.
    """
    settings = settings or TrainSettings()
    run, asked = run_folder(out), as_config(data, settings)
    run.check_free(asked, overwrite)
    placement, progress = Placement.of(settings.hardware), progress and is_first_process(settings.hardware)
    manifest = read_data(data, settings)
    settings = keeping_earlier_split(manifest, settings, run)
    split = split_data(manifest, settings)
    for note in (*manifest.notes, split.description, *split.notes):
        log.info("%s", note)

    began = time.perf_counter()
    settings, choice = _earlier_choice(run, settings, overwrite) or _resolved(manifest, split, settings, progress)
    leaks = warnings_for(manifest, split, settings)
    for leak in leaks:
        log.warning("%s", leak)
    prepared = prepare(manifest, split, settings, progress)
    settings, task, summary = prepared.settings, prepared.task, petl.summary(prepared.task.model)
    log.info("%s, on %s.", str(summary).partition("\n")[0], placement.describe())

    inputs = {"split": split.fingerprint, "segments": len(task.segments)}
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
        logits = {"validation": task.logits("validation") if prepared.held_out is None else prepared.held_out}
        logits["test"] = task.logits("test")
        results = RESULTS[settings.task](task.segments, task.rows, logits, settings)
        metrics = {
            "task": settings.task,
            "method": "+".join(map(str, summary.methods)),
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
                "segments": {part: len(each) for part, each in task.segments.rows_by_part(split).items()},
            },
            "notes": [*manifest.notes, *split.notes, *prepared.notes],
            "caveats": results.caveats,
            "leaks": leaks,
            "trainable_parameters": summary.trainable_parameters,
            "total_parameters": summary.total_parameters,
            **cost,
            **({"auto": choice} if choice else {}),
            "validation": {"loss": task.scores(logits["validation"], task.rows["validation"])["loss"]}
            | results.validation,
            "test": results.test,
        }
        if is_first_process(settings.hardware):
            petl.save(task.model, run.path / WEIGHTS)
            results.write(run.path)
            write_report(run.path, manifest, settings, metrics)
            run.finish(metrics)
    return metrics


def lightning_modules(data: str | Path, settings: TrainSettings | None = None) -> "tuple[TaskModule, TaskData]":
    """What `train` would fit, as a LightningModule and a LightningDataModule for a Trainer of your own.

    The validation data is always held out, even where `train` would refit a frozen readout to it.

    Args:
        data: As in `train`.
        settings: As in `train`. The module's `model` is the network, and `petl_methods.save` saves it.
    """
    from petl_methods.experiment.training import TaskData, TaskModule

    settings = settings or TrainSettings()
    manifest = read_data(data, settings)
    split = split_data(manifest, settings)
    prepared = prepare(manifest, split, _resolved(manifest, split, settings, False)[0], False, holds_out=True)
    return TaskModule(prepared.task, prepared.recipe), TaskData(prepared.task, prepared.recipe)


def _resolved(
    manifest: Manifest, split: Split, settings: TrainSettings, progress: bool
) -> tuple[TrainSettings, dict[str, Any] | None]:
    """The settings with what the data decides filled in, and the account of an automatic choice."""
    choice = None
    if settings.method == AUTO:
        if not settings.skip_unreadable:
            require_headers(manifest.entries)
        settings, choice = choose(manifest, split, settings, progress)
    if settings.task == "detect":
        settings = with_detection_scale(manifest, split, settings)
    return resolved_for_corpus(settings, manifest), choice


def _earlier_choice(
    run: RunFolder, settings: TrainSettings, overwrite: bool
) -> tuple[TrainSettings, dict[str, Any] | None] | None:
    """A run that is resumed goes on with what was chosen for it, whatever would be chosen now."""
    if overwrite or not (run.is_started and run.resume_file.exists()):
        return None
    config = {"level": "keep"} | {key: value for key, value in run.config().items() if key not in ("data", "hardware")}
    choice = run.read_json(CHOICE) if settings.method == AUTO else None
    return replace(build_settings(TrainSettings, config), hardware=settings.hardware), choice


def _fit(
    prepared: Prepared,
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

    task, hardware = prepared.task, prepared.settings.hardware
    trained = fit(task, prepared.recipe, hardware, run.resume_file, progress, logger=logger, callbacks=callbacks)
    if is_first_process(hardware):
        trained.write_curves(run.path)
    return trained.cost(task.placement)
