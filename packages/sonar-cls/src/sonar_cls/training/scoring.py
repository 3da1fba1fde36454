"""What a run reports and stores of its validation and test parts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from sonar_cls.models.decisions import Decisions
from sonar_cls.models.peaks import EventShape
from sonar_cls.models.runs import DECISIONS, PREDICTIONS
from sonar_cls.results import class_scores as scores
from sonar_cls.results.event_scores import event_caveats, event_report
from sonar_cls.results.matching import Stretch, match, write_matches
from sonar_cls.results.window_precision import window_report
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.training.segments import Segments, probed
from sonar_cls.training.thresholds import validated
from sonar_cls.wording import some


@dataclass(frozen=True)
class RunScores:
    """The parts' entries in metrics.json, sentences on how far to trust them, and what writes the other files."""

    validation: dict[str, Any]
    test: dict[str, Any] | None
    test_on_first_labels: dict[str, Any] | None
    caveats: list[str]
    write: Callable[[Path], None]


# Of the segments, each part's rows and logits, the settings, and the segments as first labelled if the test's differ.
Scorer = Callable[[Segments, dict[str, np.ndarray], dict[str, Tensor], TrainSettings, Segments | None], RunScores]


def score_classifier(
    segments: Segments,
    rows: dict[str, np.ndarray],
    logits: dict[str, Tensor],
    settings: TrainSettings,
    first: Segments | None,
) -> RunScores:
    validation, test = (
        segments.predictions(rows[part], segments.objective.probabilities(logits[part]).numpy())
        for part in ("validation", "test")
    )

    def write(folder: Path) -> None:
        test.save(folder / PREDICTIONS)
        test.write_csv(folder / "test_predictions.csv")

    at_first = None if first is None else scores.report(first.predictions(rows["test"], test.probabilities))
    return RunScores(scores.report(validation), scores.report(test), at_first, [], write)


def score_detection(
    segments: Segments,
    rows: dict[str, np.ndarray],
    logits: dict[str, Tensor],
    settings: TrainSettings,
    first: Segments | None,
) -> RunScores:
    shape, classes = feature_settings(settings), segments.classes
    learnt = [segments.entries[index] for index in np.unique(segments.entry_index[rows["train"]])]
    events = [event for entry in learnt for event in entry.events or () if event.status == "present"]
    shapes = {label: EventShape.of(event for event in events if event.label == label) for label in classes}
    decisions = Decisions(shape.segment_samples / shape.sample_rate, shape.hop_samples / shape.sample_rate, shapes)
    parts = [part for part in ("validation", "test") if len(rows[part])]
    stretches = {part: list(_stretches(segments.subset(rows[part]), logits[part], decisions)) for part in parts}
    matches = {part: match(stretches[part], classes) for part in parts}
    decisions = validated(decisions, stretches["validation"], matches["validation"])
    reports: dict[str, dict[str, Any]] = {
        part: event_report(stretches[part], matches[part], decisions.thresholds)
        | {"windows": window_report(logits[part], segments.targets[rows[part]], classes)}
        for part in parts
    }
    at_first = None
    if first is not None:
        heard = list(_stretches(first.subset(rows["test"]), logits["test"], decisions))
        at_first = event_report(heard, match(heard, classes), decisions.thresholds)
    caveats = list(_class_caveats(decisions, reports.get("test")))
    caveats += event_caveats(reports[parts[-1]], "independent source")
    learning = segments.subset(np.union1d(rows["train"], rows["validation"]))
    if decisions.hours and not (learning.targets == 0).all(dim=1).any():
        caveats.append(
            "Every window holds an event, so the detector has heard no background, and its false alarms on a survey "
            "may be far more than here. Add recordings with unmarked time, or a background folder."
        )

    def write(folder: Path) -> None:
        decisions.save(folder / DECISIONS)
        for part in parts:
            write_matches(folder / f"{part}_events.csv", matches[part])

    return RunScores(reports["validation"], reports.get("test"), at_first, caveats, write)


def _class_caveats(decisions: Decisions, test: dict[str, Any] | None) -> Iterator[str]:
    if decisions.guessed:
        yield (
            f"The threshold of {some(decisions.guessed, 10)} is a guess, since validation found too few of its events. "
            "Mark several of each class, in different recordings."
        )
    if test and (absent := [label for label, each in test["classes"].items() if not each["events"]]):
        yield f"The test part has no event of {some(absent, 10)}, so its scores say nothing of them."


def _stretches(segments: Segments, logits: Tensor, decisions: Decisions) -> Iterator[Stretch]:
    """One for each unbroken run of windows."""
    infos = probed([segments.entries[index] for index, _ in segments.by_entry()])
    for index, rows in segments.by_entry():
        entry, starts = segments.entries[index], segments.starts[rows]
        last = min(entry.span[1], infos[entry.path].seconds)
        for run in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts) > 1.5 * decisions.hop) + 1):
            first, end = float(starts[run[0]]), float(starts[run[-1]]) + decisions.window
            end = last if end + decisions.hop > last else end
            found = decisions.events(logits[rows][run].numpy(), starts[run], end)
            # Where the windows before or after are in another part, the overlap is shared between the two.
            margin = (decisions.window - decisions.hop) / 2
            start = entry.start if first < entry.start + decisions.hop / 2 else first + margin
            yield Stretch(entry, segments.groups[index], start, end if end == last else end - margin, found)
