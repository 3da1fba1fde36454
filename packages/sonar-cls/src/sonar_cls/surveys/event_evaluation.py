"""Event scores of a detector, or of another tool's detections, against annotated recordings."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from tqdm import tqdm

from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.other_detections import read_detections
from sonar_cls.data.annotations.synthetic_calls import marked_if_synthetic
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.recordings import split_recordings
from sonar_cls.data.splits.seen_before import also_in_training
from sonar_cls.data.splits.splitting import SplitSettings, groups_of
from sonar_cls.models.detector import Detector
from sonar_cls.models.runs import SPLIT
from sonar_cls.models.window_scores import band_caveat, events_of, rate_caveats, thresholds_of
from sonar_cls.results.class_scores import MIN_GROUPS
from sonar_cls.results.event_scores import event_report
from sonar_cls.results.matching import Match, Stretch, match
from sonar_cls.results.window_scores import window_report, window_targets
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

_LABELS_SHOWN = 10


@dataclass(frozen=True)
class Truth:
    """The annotated recordings that are to be scored, with each readable file's `seconds`."""

    manifest: Manifest
    description: str
    rename: Mapping[str, str | None]
    skips_unreadable: bool
    seconds: dict[str, float]

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        data: str | Path,
        rename: Mapping[str, str | None],
        split: SplitSettings | None,
        skip_unreadable: bool,
    ) -> "Truth":
        if unused := sorted(set(rename) - set(manifest.classes)):
            raise InputError(f"`rename` names {some(unused)}, but the data's classes are {some(manifest.classes, 20)}.")
        manifest, entries, description = marked_if_synthetic(manifest), manifest.entries, f"All of {data}."
        if split is not None:
            parts = split_recordings(manifest, split)
            entries = tuple(entry for entry, part in zip(entries, parts.parts, strict=True) if part == "test")
            description = f"The test part of {data}. {parts.description}"
            if not entries:
                raise InputError(f"{data} has no test part. {parts.description}")
        seconds, reasons = {}, []
        for path in dict.fromkeys(entry.path for entry in entries):
            try:
                seconds[path] = audiofeat.probe(path).seconds
            except audiofeat.AudioError as error:
                reasons.append(str(error))
        notes = (*manifest.notes, *_skipped(reasons, skip_unreadable))
        manifest = replace(manifest, entries=tuple(entry for entry in entries if entry.path in seconds), notes=notes)
        return cls(manifest, description, rename, skip_unreadable, seconds)

    @property
    def left_out(self) -> set[str]:
        return {label.casefold() for label, name in self.rename.items() if not name}

    def names_among(self, classes: Collection[str]) -> dict[str, str]:
        """Each annotated label that is not left out, as renamed, and then spelt as in `classes` if it is one."""
        spelt = {name.casefold(): name for name in classes} | {name: name for name in classes}
        wanted = {label: name for label in self.manifest.classes if (name := self.rename.get(label, label))}
        if list(wanted.values()) == [ONLY_CLASS] and len(classes) == 1:
            return dict.fromkeys(wanted, *classes)
        return {label: spelt.get(name, spelt.get(name.casefold(), name)) for label, name in wanted.items()}

    def entries(self, names: Mapping[str, str]) -> Iterable[tuple[Entry, str]]:
        """Each with its events renamed, and its group."""
        for entry, group in zip(self.manifest.entries, groups_of(self.manifest), strict=True):
            events = (replace(event, label=names.get(event.label, event.label)) for event in entry.events or ())
            yield replace(entry, events=tuple(events)), group

    def report(
        self, run: Path, stretches: Sequence[Stretch], thresholds: Mapping[str, float], notes: Sequence[str]
    ) -> tuple[dict[str, Any], list[Match]]:
        if not stretches:
            raise InputError(f"no file of {self.manifest.root} can be read.")
        if not thresholds:
            raise InputError("there is no class to score: none is annotated or detected, or `rename` leaves all out.")
        matches = match(stretches, list(thresholds))
        test, caveats = event_report(stretches, matches, thresholds), []
        if test["groups"] < MIN_GROUPS:
            groups = counted(test["groups"], self.manifest.group_noun)
            caveats.append(f"The recordings are of {groups}, too few for intervals. Others could score differently.")
        if not test["hours"]:
            caveats.append("Only marked events were reviewed, so these scores count no miss or false alarm elsewhere.")
        metrics = {
            "task": "detect",
            "run": str(run),
            "synthetic": self.manifest.synthetic,
            "classes": list(thresholds),
            "split": {"description": self.description},
            "notes": [*self.manifest.notes, *notes],
            "caveats": caveats,
            "leaks": [],
            "test": test,
        }
        return metrics, matches


def score_detector(
    detector: Detector, truth: Truth, threshold: float | None, false_alarms_per_hour: float | None, progress: bool
) -> tuple[dict[str, Any], list[Match]]:
    """Whole files go through the very steps of `detect`, so the two find the same events."""
    decisions, run = detector._decisions, detector._model.folder.path
    thresholds = thresholds_of(decisions, threshold, false_alarms_per_hour)
    names = truth.names_among(detector.classes)
    _require_shared(names.values(), detector.classes, "the run")
    classes = [name for name in detector.classes if name in names.values() or name.casefold() not in truth.left_out]
    columns = [detector.classes.index(name) for name in classes]
    leaks = also_in_training(truth.manifest, run / SPLIT)
    for leak in leaks:
        logger.warning("%s", leak)
    stretches, logits, targets, notes, narrow = [], [], [], [], []
    entries = sorted(truth.entries(names), key=lambda pair: pair[0].path)
    bar = tqdm(entries, "Detecting", unit="file", disable=None if progress else True)
    for path, own in groupby(bar, lambda pair: pair[0].path):
        try:
            scores = detector._scores(path)
        except audiofeat.AudioError as error:
            notes += _skipped([str(error)], truth.skips_unreadable)
            continue
        if band := band_caveat(decisions, detector.settings.sample_rate or 0, scores.sample_rate):
            narrow.append(f"{Path(path).name}: {band}")
        found, starts = events_of(decisions, scores), decisions.hop * np.arange(len(scores.logits))
        for entry, group in own:
            stretches.append(_stretch(entry, group, scores.seconds, found))
            inside = (entry.start <= starts) & (starts + decisions.window <= entry.span[1])
            logits.append(scores.logits[inside][:, columns])
            targets.append(window_targets(entry, classes, starts[inside], decisions.window))
    if others := sorted(set(names.values()) - set(classes)):
        notes.append(f"The run has no class {some(others, _LABELS_SHOWN)}, so those events count as background.")
    metrics, matches = truth.report(run, stretches, {name: thresholds[name] for name in classes}, notes)
    said, true = (torch.from_numpy(np.vstack(rows)) for rows in (logits, targets))
    metrics["test"]["windows"] = window_report(said, true, classes)
    metrics["caveats"] += [*rate_caveats(decisions, false_alarms_per_hour), *([some(narrow, 1)] if narrow else [])]
    return metrics | {"leaks": leaks}, matches


def score_tables(
    path: Path, truth: Truth, label_column: str | None, threshold: float | None, searched: Path
) -> tuple[dict[str, Any], list[Match]]:
    """The annotated classes are scored, whether or not the tool ever found them."""
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"`threshold` must be a number, not {threshold}.")
    found, notes = read_detections(path, [Path(file) for file in truth.seconds], label_column, searched)
    counts = Counter(event.label or ONLY_CLASS for events in found.values() for event in events)
    names = truth.names_among(counts)
    classes = sorted(set(names.values()) or (name for name in counts if name.casefold() not in truth.left_out))
    unlabelled = classes[0] if len(classes) == 1 and list(counts) == [ONLY_CLASS] else ONLY_CLASS
    if counts and unlabelled not in classes:
        _require_shared(names.values(), counts, str(path))
        if others := [label for label, _ in counts.most_common() if label not in classes]:
            notes.append(f"Left out the detections of classes that are not annotated: {some(others, _LABELS_SHOWN)}.")
        if unfound := [name for name in classes if name not in counts]:
            notes.append(
                f"Nothing is detected as {some(unfound, _LABELS_SHOWN)}. If it has another name, use `rename`."
            )
    stretches = []
    for entry, group in truth.entries(names):
        events = [replace(event, label=event.label or unlabelled) for event in found.get(Path(entry.path), [])]
        stretches.append(_stretch(entry, group, truth.seconds[entry.path], events))
    if late := sum(event.start > truth.seconds[str(file)] for file, events in found.items() for event in events):
        notes.append(f"Left out {counted(late, 'detection')} past the end of the audio. Are the times in seconds?")
    scores = [event.score for events in found.values() for event in events if event.score is not None]
    lowest = min([0.0, *scores]) if threshold is None else threshold
    metrics, matches = truth.report(path, stretches, dict.fromkeys(classes, lowest), notes)
    if counts and not scores:
        metrics["caveats"].append("The detections have no scores, so average precision is precision times recall.")
    return metrics, matches


def _stretch(entry: Entry, group: str, seconds: float, detections: Sequence[Event]) -> Stretch:
    end = max(entry.start, min(entry.span[1], seconds))
    if entry.is_stretch:
        detections = [event for event in detections if entry.start <= (event.start + event.end) / 2 < end]
    return Stretch(entry, group, entry.start, end, [event for event in detections if event.start <= end])


def _require_shared(annotated: Collection[str], detected: Collection[str], source: str) -> None:
    if annotated and set(annotated).isdisjoint(detected):
        raise InputError(
            f"the annotations have {some(sorted(set(annotated)), _LABELS_SHOWN)}, and {source} has only "
            f"{some(sorted(detected), _LABELS_SHOWN)}. Match them with `rename`, as in ANNOTATED=DETECTED."
        )


def _skipped(reasons: Sequence[str], is_allowed: bool) -> list[str]:
    if reasons and not is_allowed:
        raise audiofeat.UnreadableFilesError(f"{counted(len(reasons), 'file')} cannot be used: {some(reasons, 10)}.")
    return [f"Skipped {reason}" for reason in reasons]
