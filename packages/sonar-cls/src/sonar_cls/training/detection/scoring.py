"""What a detection run reports and stores of its validation and test parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import petl_methods as petl

from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.centres.decoder import peaks_of
from sonar_cls.models.centres.head import CentreHead
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import measured_events
from sonar_cls.models.peaks import LOWEST_SCORE, EventShape
from sonar_cls.models.runs import DECISIONS, HEAD
from sonar_cls.results.event_scores import event_caveats, event_report
from sonar_cls.results.matching import Match, Stretch, match, score_of, with_dead_time, write_matches
from sonar_cls.results.window_precision import report_from_events
from sonar_cls.spans import runs
from sonar_cls.training.detection.calibrating import Calibrated
from sonar_cls.training.detection.takes import Take, as_if_reviewed
from sonar_cls.training.detection.thresholds import validated
from sonar_cls.training.folds import STRETCHES
from sonar_cls.training.scoring import RunScores
from sonar_cls.wording import counted, some

_HOPS_PER_WINDOW = 4


def run_scores(
    calibrated: Calibrated,
    takes: Sequence[Take],
    folds: np.ndarray | None,
    tested: Sequence[Take],
    split: Split,
    tokeniser: Tokeniser,
) -> RunScores:
    """`takes` were learnt from or, where their `folds` are 0, validated on. With None they were both."""
    head, classes, seconds = calibrated.head, calibrated.classes, takes[0].token_seconds
    shapes = shapes_of(takes, classes)
    window = min(rule.length for rule in head.rules) * seconds
    found = [head.events([take.rows], round(head.layout.step / seconds)) for take in tested]
    stretches = {"validation": stretches_of(takes, calibrated.found, head, shapes, folds)}
    stretches |= {"test": stretches_of(tested, found, head, shapes)} if tested else {}
    decisions = validated(Decisions(window, window / _HOPS_PER_WINDOW, shapes), stretches["validation"])
    matches = {part: match(own, classes) for part, own in stretches.items()}
    reports: dict[str, dict[str, Any]] = {
        part: event_report(own, matches[part], decisions.thresholds) | {"windows": report_from_events(own, decisions)}
        for part, own in stretches.items()
    }
    reports["validation"]["loss"] = _loss(matches["validation"])
    at_first = None
    if split.first:
        first = {entry.title: entry for entry in split.first}
        relabelled = [replace(take, entry=first[take.entry.title]) for take in tested]
        heard = stretches_of(relabelled, found, head, shapes)
        at_first = event_report(heard, match(heard, classes), decisions.thresholds)
    caveats = [
        *_caveats(decisions, takes, stretches["validation"], reports.get("test")),
        *event_caveats(list(reports.values())[-1], "independent source"),
    ]

    def write(folder: Path) -> None:
        head.save(folder / HEAD)
        decisions.save(folder / DECISIONS)
        for part, own in matches.items():
            write_matches(folder / f"{part}_events.csv", own)

    # The head that a tuning is trained under gives way to this one.
    fitted = sum(part.weights.size for part in head.parts) - sum(each.numel() for each in tokeniser.head.parameters())
    summary, held = petl.summary(tokeniser), np.ones((len(takes), 1)) if folds is None else folds == 0
    tokens = np.array([len(take.rows) for take in takes])
    sizes = {"train": tokens.sum() if folds is None else tokens @ (1 - held.mean(axis=1))}
    sizes |= {
        "validation": 0 if folds is None else tokens @ held.mean(axis=1),
        "test": sum(len(t.rows) for t in tested),
    }
    facts = {
        "trainable_parameters": summary.trainable_parameters + fitted,
        "total_parameters": summary.total_parameters + fitted,
    }
    counts = {part: round(size) for part, size in sizes.items()}
    return RunScores(reports["validation"], reports.get("test"), at_first, caveats, counts, facts, write)


def shapes_of(takes: Sequence[Take], classes: Sequence[str]) -> dict[str, EventShape]:
    events = [event for take in takes for event in take.entry.events or () if event.status == "present"]
    return {label: EventShape.of(event for event in events if event.label == label) for label in classes}


def stretches_of(
    takes: Sequence[Take],
    found: Sequence[np.ndarray],
    head: CentreHead,
    shapes: Mapping[str, EventShape],
    folds: np.ndarray | None = None,
) -> list[Stretch]:
    """What was `found` in each take, as `detect` would report it. With `folds`, only where those are 0."""
    stretches = []
    for index, (take, events) in enumerate(zip(takes, found, strict=True)):
        first, events = take.entry.start, events.copy()
        events["start"], events["end"] = events["start"] + first, np.minimum(events["end"] + first, take.end)
        scores = peaks_of(events, take.heard, head.rules, take.token_seconds)
        entry, detections = with_dead_time(take.entry, scores), measured_events(shapes, scores.peaks)
        edges = np.linspace(first, take.end, STRETCHES + 1)
        for start, end in edges[runs(np.full(STRETCHES, True) if folds is None else folds[index] == 0)].tolist():
            own = [event for event in detections if start <= (event.start + event.end) / 2 < end]
            stretches.append(Stretch(entry, take.group, start, end, own))
    return stretches


def _loss(matches: Sequence[Match]) -> float:
    """The log loss of the detections and the misses, for each marked event. Studies rank settings by it."""
    right = {"hit": score_of, "false alarm": lambda event: 1 - score_of(event), "missed": lambda event: 0}
    chances = [right[each.outcome](each.event) for each in matches if each.outcome in right]
    events = sum(each.outcome in ("hit", "missed") for each in matches)
    return float(-np.log(np.maximum(chances, LOWEST_SCORE)).sum() / max(events, 1))


def _caveats(
    decisions: Decisions, takes: Sequence[Take], validation: Sequence[Stretch], test: dict[str, Any] | None
) -> Iterator[str]:
    if decisions.guessed:
        yield (
            f"The threshold of {some(decisions.guessed, 10)} is a guess, since validation found too few of its events. "
            "Mark several of each class, in different recordings."
        )
    if test and (absent := [label for label, each in test["classes"].items() if not each["events"]]):
        yield f"The test part has no event of {some(absent, 10)}, so its scores say nothing of them."
    if partly := [stretch for stretch in validation if not stretch.entry.is_reviewed]:
        judged, every = (
            [
                each.outcome
                for each in match(own, list(decisions.shapes))
                if each.outcome in ("hit", "false alarm")
                and score_of(each.event) >= decisions.thresholds[each.event.label]
            ]
            for own in (partly, [replace(stretch, entry=as_if_reviewed(stretch.entry)) for stretch in partly])
        )
        if unjudged := len(every) - len(judged):
            yield (
                f"In validation it also finds {counted(unjudged, 'event')} that nobody has judged. If those are all "
                f"false, its precision there is {every.count('hit') / len(every):.0%}. Review them, and train again."
            )
    marked = (take.touches(np.arange(len(take.rows)) + 0.5, 1, "present", *decisions.shapes) for take in takes)
    if all(each.all() for each in marked):
        yield (
            "Every moment holds an event, so the detector has heard no background, and its false alarms on a survey "
            "may be far more than here. Add recordings with unmarked time, or a background folder."
        )
