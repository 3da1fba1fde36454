"""`evaluate`: a finished run, or any tool's detections, on labelled data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from petl_methods import InputError
from petl_methods.experiment.files import claim, write_json, write_table
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.annotations.other_detections import is_detections
from sonar_cls.data.splits.seen_before import RunsSplit
from sonar_cls.models.centres.model import model_of
from sonar_cls.models.classifier import Classifier
from sonar_cls.models.detector import Detector
from sonar_cls.models.model import Model
from sonar_cls.paths import paths_of
from sonar_cls.results.survey import EVENT_COLUMNS, Survey
from sonar_cls.settings import SplitSettings, TrainSettings, prediction_settings
from sonar_cls.surveys.evaluation.events import evaluate_table
from sonar_cls.surveys.evaluation.labelled import Labelled
from sonar_cls.surveys.job import Job
from sonar_cls.wording import some
from sonar_cls.workflows.tasks import TASKS


def evaluate(
    run: str | Path | Classifier | Detector | Survey,
    data: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    rename: Mapping[str, str | None] | None = None,
    test_only: bool = False,
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: str | Path | Sequence[str | Path] | None = None,
    label_column: str | None = None,
    all_heard: bool = False,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    skip_unreadable: bool = False,
    backbone: str | None = None,
    scheduler: str | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a run, or any tool's detections, on labelled data. What the run learnt from is left out.

    The result has the form of a run's own metrics.json.

    Args:
        run: A run folder, or any tool's detections as a table or a folder of tables.
        data: A corpus folder, a folder of class folders, or a CSV. For detection, annotated recordings.
        out: A new folder for metrics.json, and test_predictions.csv or test_events.csv.
        rename: The run's name for classes of the data, as in "C=Passengership,E=". "E=" leaves E out.
        test_only: Score only the run's own test part or, of other data, the test part of its split.
        split: Score only the test part of this split.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name is the file's group, which intervals resample.
        group_column: The CSV column that holds the groups, where several could.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        all_heard: The recordings with no marks were gone through too, and hold no events.
        threshold: The lowest score that counts as a detection. By default the run's own, and all of a table's rows.
        false_alarms_per_hour: Take each class's threshold from this rate in the run's validation instead.
        skip_unreadable: Leave out, and list, files that cannot be read.
        backbone: Where the run's backbone is now, if it has moved.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar.
    """
    model = _given_model(run, backbone, hardware)
    task = TASKS[name := model.settings.task if model else "detect"]
    options = {"threshold": threshold, "false_alarms_per_hour": false_alarms_per_hour}
    options = {option: value for option, value in options.items() if value is not None}
    if options and not task.has_threshold:
        raise InputError(f"`{next(iter(options))}` is for detection, and this run is a classifier.")
    if not model and false_alarms_per_hour is not None:
        raise InputError("`false_alarms_per_hour` needs a run's validation. For a table, give `threshold`.")
    reading = TrainSettings(
        task=name,
        subfolders=subfolders,
        group_by=group_by,
        group_column=group_column,
        annotations=None if annotations is None else [str(path) for path in paths_of(annotations)],
        label_column=label_column,
        all_heard=all_heard,
        channel=model.settings.channel if model else None,
        split=split or SplitSettings(),
    )
    outputs = [] if out is None else [Path(out) / "metrics.json", Path(out) / task.answers]
    with claim(*outputs, setting="out"):
        manifest, own = task.read(data, reading), model and RunsSplit.of(model.folder)
        if unknown := sorted(set(rename or {}) - set(manifest.classes)):
            raise InputError(
                f"`rename` names {some(unknown)}, but the data's classes are {some(manifest.classes, 20)}."
            )
        named, leaks = some(map(str, paths_of(data))), list[str]()
        description = f"The scores are for all of {named}."
        if test_only and split is None and own and own.holds_any(manifest):
            manifest, description = own.test_part(manifest), f"The scores are for the run's own test part of {named}."
        elif test_only or split is not None:
            manifest, parts = task.divide(manifest, reading.split)
            tested = tuple(entry for entry, part in zip(manifest.entries, parts.parts, strict=True) if part == "test")
            if not tested:
                raise InputError(f"{named} has no test part. {parts.description}")
            manifest = replace(manifest, entries=tested)
            description = f"The scores are for the test part of {named}. {parts.description}"
        if own:
            whole, (manifest, leaks) = len(manifest.entries), own.without_learnt(manifest)
            if len(manifest.entries) < whole:
                description = description.replace("are for all of", "are for what the run had not heard in", 1)
        labelled = Labelled(manifest, description, rename or {}, skip_unreadable, leaks)
        if model:
            job = Job(model, prediction_settings(model.settings, model.settings.hop_seconds, None), scheduler, progress)
            metrics, write = task.evaluate(model, job, labelled, **options)
        else:
            with _as_table(run) as table:
                metrics, write = evaluate_table(
                    table,
                    labelled,
                    label_column,
                    threshold,
                    [path.expanduser() for path in paths_of(annotations or data)],
                )
        if outputs:
            write(outputs[1])
            write_json(outputs[0], metrics)
    return metrics


def _given_model(
    run: str | Path | Classifier | Detector | Survey, backbone: str | None, hardware: Hardware | None
) -> Model | None:
    """None for detections."""
    if isinstance(run, Classifier | Detector):
        return run._model
    return None if isinstance(run, Survey) or is_detections(run) else model_of(run, None, backbone, hardware)


@contextmanager
def _as_table(detections: object) -> Iterator[Path]:
    if not isinstance(detections, Survey):
        yield Path(str(detections)).expanduser()
        return
    with TemporaryDirectory() as folder:
        write_table(table := Path(folder, "survey.csv"), EVENT_COLUMNS, detections)
        yield table
