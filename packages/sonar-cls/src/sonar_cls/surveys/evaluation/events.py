"""Event scores of a detector, or of any tool's detections, against annotated recordings."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.labels import ONLY_CLASS
from sonar_cls.data.annotations.other_detections import read_detections
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.data.splits.splitting import groups_of
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import (
    classes_out_of_band,
    events_of,
    out_of_band_note,
    threshold_caveats,
    thresholds_of,
)
from sonar_cls.models.model import Model
from sonar_cls.models.runs import DECISIONS
from sonar_cls.models.window_scores import WindowScores
from sonar_cls.results.event_scores import event_caveats, event_report
from sonar_cls.results.matching import Stretch, match, with_dead_time, write_matches
from sonar_cls.results.window_precision import report_from_events, window_report, window_targets
from sonar_cls.surveys.evaluation.labelled import Labelled, Scored
from sonar_cls.surveys.job import Job
from sonar_cls.wording import counted, some

_LABELS_SHOWN = 10
# A table whose lowest score is above this has lost its weak detections.
_WHOLE_FROM = 0.01
# A tool's last window may start past the end. More than this share means other units, or other audio.
_FEW_LATE = 0.05


def evaluate_detector(
    model: Model,
    job: Job,
    labelled: Labelled,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
) -> Scored:
    """Whole files go through the very steps of `detect`, so the two find the same events."""
    decisions = Decisions.load(model.folder.path / DECISIONS)
    thresholds = thresholds_of(decisions, threshold, false_alarms_per_hour)
    names = _names_among(labelled, model.classes)
    _require_shared(names.values(), model.classes, "the run")
    classes = [name for name in model.classes if name in names.values() or name.casefold() not in _left_out(labelled)]
    columns, entries = [model.classes.index(name) for name in classes], _entries_by_file(labelled, names)
    heard: dict[str, list[Stretch]] = {}
    remarks, windows = [], []
    for clip, scores in labelled.scores(job, list(map(audiofeat.Clip, labelled.lengths()))):
        lost = classes_out_of_band(decisions, job.shape.frequency_range[1], scores.sample_rate)
        for note in filter(None, [scores.silence_note, lost and out_of_band_note(lost, scores.sample_rate)]):
            remarks.append(f"{Path(clip.path).name}: {note}")
        found = events_of(decisions, scores)
        heard[clip.path] = [
            _stretch(with_dead_time(entry, scores), group, scores.seconds, found) for entry, group in entries[clip.path]
        ]
        if isinstance(scores, WindowScores):
            windows += [_own_windows(scores, entry, classes, columns) for entry, _ in entries[clip.path]]
    if others := sorted(set(names.values()) - set(classes)):
        labelled.notes.append(
            f"The run has no class {some(others, _LABELS_SHOWN)}, so those events count as background."
        )
    labelled.notes.extend([some(sorted(remarks), 1)] if remarks else [])
    stretches = [each for path in sorted(heard) for each in heard[path]]
    scored = _scored(labelled, model.folder.path, stretches, {name: thresholds[name] for name in classes})
    scored[0]["test"]["windows"] = (
        window_report(*np.concatenate(windows, axis=1), classes)  # type: ignore[call-arg]
        if windows
        else report_from_events(stretches, decisions, classes)
    )
    scored[0]["caveats"] += threshold_caveats(decisions, threshold, false_alarms_per_hour)
    return scored


def _own_windows(scores: WindowScores, entry: Entry, classes: Sequence[str], columns: Sequence[int]) -> np.ndarray:
    """(2, windows, classes) the logits and the targets of a detector that scores windows."""
    starts = scores.starts
    rows = (entry.start <= starts) & (starts + scores.window <= entry.span[1]) & scores.has_signal
    return np.stack([scores.logits[rows][:, columns], window_targets(entry, classes, starts[rows], scores.window)])


def evaluate_table(
    path: Path, labelled: Labelled, label_column: str | None, threshold: float | None, searched: Sequence[Path]
) -> Scored:
    """The annotated classes are scored, whether or not the tool ever found them."""
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"`threshold` must be a number, not {threshold}.")
    seconds, notes = labelled.lengths(), labelled.notes
    found, on_reading = read_detections(path, [Path(file) for file in seconds], label_column, searched)
    notes += on_reading
    counts = Counter(event.label or ONLY_CLASS for events in found.values() for event in events)
    names = _names_among(labelled, counts)
    classes = sorted(set(names.values()) or (name for name in counts if name.casefold() not in _left_out(labelled)))
    unlabelled = classes[0] if len(classes) == 1 and list(counts) == [ONLY_CLASS] else ONLY_CLASS
    if counts and unlabelled not in classes:
        _require_shared(names.values(), counts, str(path))
        if others := [label for label, _ in counts.most_common() if label not in classes]:
            notes.append(f"Left out the detections of classes that are not annotated: {some(others, _LABELS_SHOWN)}.")
        if unfound := [name for name in classes if name not in counts]:
            notes.append(
                f"Nothing is detected as {some(unfound, _LABELS_SHOWN)}. If it has another name, use `rename`."
            )
    if late := sum(event.start > seconds[str(file)] for file, events in found.items() for event in events):
        if late > _FEW_LATE * counts.total():
            raise InputError(
                f"{counted(late, 'detection')} of {path} would start after the audio has ended. Its times must be in "
                "seconds from the start of each recording."
            )
        notes.append(f"Left out {counted(late, 'detection')} past the end of the audio.")
    stretches, entries, lowest = [], _entries_by_file(labelled, names), dict[str, float]()
    for file, length in seconds.items():
        events = [each if each.label else replace(each, label=unlabelled) for each in found.get(Path(file), [])]
        stretches += [_stretch(entry, group, length, events) for entry, group in entries[file]]
        for each in (each for each in events if each.label in classes):
            if each.score is not None:
                lowest[each.label] = min(each.score, lowest.get(each.label, math.inf))
    cut_at = min(lowest.values(), default=0.0)
    asked = -math.inf if threshold is None else threshold
    is_cut = cut_at > _WHOLE_FROM
    floors = {name: lowest.get(name, cut_at) if is_cut else min(0.0, cut_at) for name in classes}
    metrics, write = _scored(labelled, path, stretches, {name: max(asked, low) for name, low in floors.items()})
    metrics["caveats"].append("A table does not say what its tool learnt from. Any such audio flatters these scores.")
    if counts and not lowest:
        metrics["caveats"].append("The detections have no scores, so average precision is precision times recall.")
    return metrics | ({"cut_at": cut_at} if is_cut else {}), write


def _scored(labelled: Labelled, run: Path, stretches: Sequence[Stretch], thresholds: Mapping[str, float]) -> Scored:
    if not stretches:
        raise InputError(f"no file of {labelled.manifest.root} can be read.")
    if not thresholds:
        raise InputError("there is no class to score: none is annotated or detected, or `rename` leaves all out.")
    matches = match(stretches, list(thresholds))
    test = event_report(stretches, matches, thresholds)
    caveats = event_caveats(test, labelled.manifest.group_noun)
    return labelled.metrics("detect", run, list(thresholds), test, caveats), partial(write_matches, matches=matches)


def _left_out(labelled: Labelled) -> set[str]:
    return {label.casefold() for label, name in labelled.rename.items() if not name}


def _names_among(labelled: Labelled, classes: Collection[str]) -> dict[str, str]:
    """Each annotated label that is not left out, as renamed, and then spelt as in `classes` if it is one."""
    spelt = {name.casefold(): name for name in classes} | {name: name for name in classes}
    wanted = {label: name for label in labelled.manifest.classes if (name := labelled.rename.get(label, label))}
    if list(wanted.values()) == [ONLY_CLASS] and len(classes) == 1:
        return dict.fromkeys(wanted, *classes)
    return {label: spelt.get(name, spelt.get(name.casefold(), name)) for label, name in wanted.items()}


def _entries_by_file(labelled: Labelled, names: Mapping[str, str]) -> dict[str, list[tuple[Entry, str]]]:
    """Each with its events renamed, and its group."""
    by_file = defaultdict(list)
    for entry, group in zip(labelled.manifest.entries, groups_of(labelled.manifest), strict=True):
        events = (
            replace(e, label=names[e.label]) if names.get(e.label, e.label) != e.label else e
            for e in entry.events or ()
        )
        by_file[entry.path].append((replace(entry, events=tuple(events)), group))
    return by_file


def _stretch(entry: Entry, group: str, seconds: float, detections: Sequence[Event]) -> Stretch:
    end = max(entry.start, min(entry.span[1], seconds))
    if entry.is_stretch:
        detections = [event for event in detections if entry.start <= (event.start + event.end) / 2 < end]
    # One that goes on into the next file is marked here only as far as this file goes.
    inside = (each if each.end <= seconds else replace(each, end=seconds) for each in detections if each.start <= end)
    return Stretch(entry, group, entry.start, end, list(inside))


def _require_shared(annotated: Collection[str], detected: Collection[str], source: str) -> None:
    if annotated and set(annotated).isdisjoint(detected):
        raise InputError(
            f"the annotations have {some(sorted(set(annotated)), _LABELS_SHOWN)}, and {source} has only "
            f"{some(sorted(detected), _LABELS_SHOWN)}. Match them with `rename`, as in ANNOTATED=DETECTED."
        )
