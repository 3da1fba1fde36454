"""Scoring a finished run, or another tool's detections, on labelled data."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from petl_methods import InputError
from petl_methods.experiment.files import claim, write_json
from petl_methods.experiment.training import map_batches

from sonar_cls.data.annotations.other_detections import is_detections
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.seen_before import also_in_training
from sonar_cls.data.splits.splitting import SplitSettings, groups_of, make_split
from sonar_cls.models.classifier import Classifier
from sonar_cls.models.detector import Detector
from sonar_cls.models.runs import SPLIT, run_folder, trained_settings
from sonar_cls.results import class_scores as scores
from sonar_cls.results.predictions import Predictions
from sonar_cls.settings import feature_settings
from sonar_cls.surveys.event_evaluation import Truth, score_detector, score_tables
from sonar_cls.training.inputs import Store
from sonar_cls.training.objectives import OBJECTIVES
from sonar_cls.training.scoring import write_matches
from sonar_cls.training.segments import Segments, clips_of
from sonar_cls.wording import some

logger = logging.getLogger(__name__)


def evaluate(
    run: str | Path | Classifier | Detector,
    data: str | Path,
    out: str | Path | None = None,
    *,
    rename: Mapping[str, str | None] | None = None,
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    annotations: str | Path | None = None,
    label_column: str | None = None,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    skip_unreadable: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Scores a run on labelled data, in the form of its own metrics.json.

    Args:
        run: A run folder, its loaded model, or any tool's detections as a table or a folder of tables.
        data: A corpus folder, a folder of class folders, or a CSV. For detection, annotated recordings.
        out: A new folder for metrics.json, and test_predictions.csv or test_events.csv.
        rename: The run's class for each of the data's that is named otherwise, or None to leave it out.
        split: Score only the test part of this split. By default all of the data is scored.
        subfolders: What a folder inside a class folder holds.
        group_by: A regular expression whose match in a file's name is its group.
        group_column: The CSV column that holds the groups, where several could.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        threshold: The lowest score that counts as a detection. By default the run's own, and all of a table's rows.
        false_alarms_per_hour: Take each class's threshold from this rate in the run's validation instead.
        skip_unreadable: Leave out, and list, files that cannot be read.
        progress: Show a progress bar.
    """
    kind = kind_of(run)
    names = ("metrics.json", "test_predictions.csv" if kind == "classify" else "test_events.csv")
    outputs = [] if out is None else [Path(out) / name for name in names]
    with claim(*outputs, setting="out"):
        if kind == "classify":
            assert not isinstance(run, Detector)
            if any(each is not None for each in (annotations, label_column, threshold, false_alarms_per_hour)):
                raise InputError(
                    "`annotations`, `label_column`, `threshold` and `false_alarms_per_hour` are for detection, and "
                    "this run is a classifier."
                )
            manifest = read_corpus(data, subfolders=subfolders, group_by=group_by, group_column=group_column)
            metrics, predictions = _scored(run, data, manifest, rename, split, skip_unreadable, progress)
            write: Callable[[Path], None] = predictions.write_csv
        else:
            assert not isinstance(run, Classifier)
            if kind == "tables" and false_alarms_per_hour is not None:
                raise InputError("`false_alarms_per_hour` needs a run's validation. For a table, give `threshold`.")
            manifest = read_recordings(
                data, annotations=annotations, label_column=label_column, group_by=group_by, group_column=group_column
            )
            truth = Truth.of(manifest, data, rename or {}, split, skip_unreadable)
            if kind == "tables":
                tables, searched = (Path(str(each)).expanduser() for each in (run, annotations or data))
                metrics, matches = score_tables(tables, truth, label_column, threshold, searched)
            else:
                detector = run if isinstance(run, Detector) else Detector(run)
                metrics, matches = score_detector(detector, truth, threshold, false_alarms_per_hour, progress)
            write = partial(write_matches, matches=matches)
        if outputs:
            write(outputs[1])
            write_json(outputs[0], metrics)
    return metrics


def kind_of(run: str | Path | Classifier | Detector) -> str:
    """The run's task, or "tables" for detections."""
    if isinstance(run, Classifier | Detector):
        return run.settings.task
    return "tables" if is_detections(run) else trained_settings(run_folder(run)).task


def _scored(
    run: str | Path | Classifier,
    data: str | Path,
    manifest: Manifest,
    rename: Mapping[str, str | None] | None,
    split: SplitSettings | None,
    skip_unreadable: bool,
    progress: bool,
) -> tuple[dict[str, Any], Predictions]:
    description = f"All of {data}."
    if split is not None:
        parts = make_split(manifest, split)
        tested = tuple(entry for entry, part in zip(manifest.entries, parts.parts, strict=True) if part == "test")
        manifest, description = replace(manifest, entries=tested), f"The test part of {data}. {parts.description}"
    classifier = run if isinstance(run, Classifier) else Classifier(run)
    manifest = _relabelled(manifest, rename or {}, classifier.classes)
    leaks = also_in_training(manifest, classifier.run / SPLIT)
    for leak in leaks:
        logger.warning("%s", leak)
    settings = replace(classifier.settings, skip_unreadable=skip_unreadable)
    model, objective = classifier._model, OBJECTIVES["classify"]
    clips, owners = clips_of(manifest.entries, shape := feature_settings(settings))
    inputs = Store(clips, settings, model.placement, progress).inputs(model.network)
    unread = Segments.none_yet(manifest.entries, groups_of(manifest), classifier.classes, objective)
    segments = unread.as_stored(inputs, owners, shape.segment_seconds)
    if not len(rows := np.arange(len(segments))):
        raise InputError(f"no file of {data} can be read.")
    with model.placement.evaluating(model.network):
        device = model.placement.device
        batches = map_batches(rows, model.batch_size, lambda each: model.network(inputs[each].to(device)).float().cpu())
    predictions = segments.predictions(rows, objective.probabilities(torch.cat(batches)).numpy())
    metrics = {
        "run": str(classifier.run),
        "synthetic": manifest.synthetic,
        "classes": list(classifier.classes),
        "split": {"description": description},
        "notes": [*manifest.notes, *segments.notes],
        "leaks": leaks,
        "test": scores.report(predictions),
    }
    return metrics, predictions


def _relabelled(manifest: Manifest, rename: Mapping[str, str | None], classes: tuple[str, ...]) -> Manifest:
    if unused := sorted(set(rename) - set(manifest.classes)):
        raise InputError(f"rename names {some(unused)}, but the data's classes are {some(manifest.classes, 20)}.")
    by_spelling = {name.casefold(): name for name in classes} | {name: name for name in classes}
    wanted = {label: rename.get(label, label) for label in manifest.classes}
    kept = {label: by_spelling.get(name, by_spelling.get(name.casefold())) for label, name in wanted.items() if name}
    if unknown := [str(wanted[label]) for label, name in kept.items() if name is None]:
        raise InputError(
            f"the run has no class {some(unknown, 10)}; it knows {some(classes, 20)}. "
            "Match them with --rename THEIRS=OURS, or leave one out with --rename THEIRS=."
        )
    if not kept:
        raise InputError("rename leaves out every class.")
    notes = [f"Left out the class {label}, as asked." for label in wanted if label not in kept]
    notes += [f"The data has no audio of the run's class {name}." for name in classes if name not in kept.values()]
    entries = tuple(replace(entry, label=str(kept[entry.label])) for entry in manifest.entries if entry.label in kept)
    return replace(manifest, entries=entries, notes=(*manifest.notes, *notes))
