"""`sonar-cls evaluate`."""

import json as json_module

from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.corpora import Subfolders
from sonar_cls.data.splits.splitting import SplitSettings
from sonar_cls.models.runs import run_folder, trained_settings


def evaluate(
    run: str,
    data: str,
    *,
    out: str | None = None,
    rename: str = "",
    test_only: bool = False,
    split: SplitSettings = SplitSettings(),  # noqa: B008
    subfolders: Subfolders = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: str | None = None,
    label_column: str | None = None,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    skip_unreadable: bool = False,
    backbone: str | None = None,
    json: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Score a run, or another tool's detections, on labelled data.

    Args:
        run: A run folder, or any tool's detections as a table or a folder of tables.
        data: A corpus folder, a folder of class folders, or a CSV. For detection, annotated recordings.
        out: A new folder for metrics.json, and test_predictions.csv or test_events.csv.
        rename: The run's name for classes of the data, as in "C=Passengership,D=Cargo,E=". "E=" leaves E out.
        test_only: Score only the test part of the data's split. Any split option implies it.
        split: How the data is split.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name is the file's group, which intervals resample.
        group_column: The CSV column that holds the groups, where several could.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        threshold: The lowest score that counts as a detection. By default the run's own, and all of a table's rows.
        false_alarms_per_hour: Take each class's threshold from this rate in the run's validation instead.
        skip_unreadable: Leave out, and list, files that cannot be read.
        backbone: Where the run's backbone is now, if it has moved.
        json: Print the scores as JSON.
        hardware: Only accelerator and precision apply.
    """
    pairs = [pair.partition("=") for pair in rename.split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f'--rename takes THEIRS=OURS pairs joined by commas, not "{rename}".')
    from sonar_cls.data.annotations.other_detections import is_detections

    task = None if is_detections(run) else trained_settings(run_folder(run)).task
    from sonar_cls.cli.terminal import results_text
    from sonar_cls.models.classifier import Classifier
    from sonar_cls.models.detector import Detector
    from sonar_cls.workflows import evaluating as evaluation

    load = Detector if task == "detect" else Classifier
    metrics = evaluation.evaluate(
        load(run, backbone=backbone, hardware=hardware) if task else run,
        data,
        out,
        rename={theirs.strip(): ours.strip() or None for theirs, _, ours in pairs},
        split=split if test_only or split != SplitSettings() else None,
        subfolders=subfolders,
        group_by=group_by,
        group_column=group_column,
        annotations=annotations,
        label_column=label_column,
        threshold=threshold,
        false_alarms_per_hour=false_alarms_per_hour,
        skip_unreadable=skip_unreadable,
        progress=True,
    )
    print(json_module.dumps(metrics, indent=2) if json else results_text(metrics))
