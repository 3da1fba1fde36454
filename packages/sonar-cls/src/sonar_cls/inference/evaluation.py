"""Scoring a finished run on another corpus."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from petl_methods import InputError
from petl_methods.experiment.files import claim, read_table, write_json
from petl_methods.experiment.training import map_batches

from sonar_cls.corpora import read_corpus
from sonar_cls.corpora.manifest import MAX_ENTRIES, Manifest
from sonar_cls.inference.classifier import Classifier
from sonar_cls.metrics import scores
from sonar_cls.metrics.predictions import Predictions
from sonar_cls.runs import SPLIT
from sonar_cls.settings import feature_settings
from sonar_cls.splits.splitting import SplitSettings, groups_of, make_split
from sonar_cls.training.inputs import Store
from sonar_cls.training.objectives import OBJECTIVES
from sonar_cls.training.segments import Segments, clips_of
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)


def evaluate(
    run: str | Path | Classifier,
    data: str | Path,
    out: str | Path | None = None,
    *,
    rename: Mapping[str, str | None] | None = None,
    split: SplitSettings | None = None,
    subfolders: Literal["recording", "vessel", "ignore"] = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
    skip_unreadable: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Scores a run on labelled data, in the form of its own metrics.json.

    Args:
        run: A run folder, or its loaded classifier.
        data: A corpus folder, a folder of class folders, or a CSV.
        out: A new folder for metrics.json and test_predictions.csv.
        rename: The run's class for each of the data's that is named otherwise, or None to leave it out.
        split: Score only the test part of this split. By default all of the data is scored.
        subfolders: What a folder inside a class folder holds.
        group_by: A regular expression whose match in a file's name is its group.
        group_column: The CSV column that holds the groups, where several could.
        skip_unreadable: Leave out, and list, files that cannot be read.
        progress: Show a progress bar.
    """
    outputs = [] if out is None else [Path(out) / name for name in ("metrics.json", "test_predictions.csv")]
    with claim(*outputs, setting="out"):
        manifest = read_corpus(data, subfolders=subfolders, group_by=group_by, group_column=group_column)
        metrics, predictions = _scored(run, data, manifest, rename, split, skip_unreadable, progress)
        if outputs:
            predictions.write_csv(outputs[1])
            write_json(outputs[0], metrics)
    return metrics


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
    leaks = _also_in_training(manifest, classifier.run / SPLIT)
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


def _also_in_training(manifest: Manifest, split_file: Path) -> list[str]:
    """By name, since the run does not keep its audio."""
    rows = read_table(split_file, ["name", "vessel", "split"], max_rows=MAX_ENTRIES).rows
    learnt = [row for row in rows if row["split"] in ("train", "validation")]
    warnings = []
    for column, noun in (("name", "file"), ("vessel", "vessel")):
        if both := sorted({row[column] for row in learnt} & {getattr(entry, column) for entry in manifest.entries}):
            warnings.append(
                f"The run trained or validated on {counted(len(both), noun)} of the same name ({some(both)}). "
                "If they are the same, these scores are optimistic."
            )
    return warnings
