"""A run's worst mistakes, read back from the files in its folder."""

import csv
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods.experiment.files import as_text_cell

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry, Manifest, portable
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.runs import DECISIONS, PREDICTIONS
from sonar_cls.pages.lofar_demon import ship_picture
from sonar_cls.pages.ships import are_ships, is_ship
from sonar_cls.pages.views import View, clock, moment, time_at, view_of
from sonar_cls.results.matching import events_hit, score_of
from sonar_cls.results.predictions import Predictions
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.wording import counted

_MISTAKEN_SEGMENTS, _EVENTS_OF_A_KIND = 9, 6
# By whether the mistake is a miss. One detection can find only one call.
_TOUCHED = {False: "It overlaps a detection that found a call.", True: "It overlaps the detection of another call."}


@dataclass(frozen=True)
class Mistake:
    """`view` is None if the audio cannot be read, and `problem` then says why."""

    verdict: str
    figure: str
    name: str
    moment: str
    clock: str
    view: View | None
    problem: str = ""
    note: str = ""


@dataclass(frozen=True)
class Mistakes:
    title: str
    text: str
    worst: Sequence[Mistake]


def _mistake(verdict: str, figure: str, entry: Entry, start: float, read: Callable[[], View]) -> Mistake:
    known = partial(Mistake, verdict, figure, entry.name, moment(start), clock(time_at(entry.path, start)))
    try:
        return known(read())
    except audiofeat.AudioError as error:
        return known(None, portable(str(error)))


def _score(score: float | None) -> str:
    return "no detection" if score is None else "score above 0.99" if score > 0.99 else f"score {score:.2g}"


def mistaken_segments(folder: Path, manifest: Manifest, settings: TrainSettings) -> list[Mistakes]:
    """Those that gave the true class least, but no recording's second before every recording's first."""
    test, shape = Predictions.load(folder / PREDICTIONS), feature_settings(settings)
    predicted, entries = test.probabilities.argmax(axis=1), {entry.name: entry for entry in manifest.entries}
    wrong = np.flatnonzero(predicted != test.labels)
    seen, turns = Counter[str](), {}
    for row in wrong[np.argsort(test.probabilities[wrong, test.labels[wrong]], kind="stable")].tolist():
        turns[row] = seen[test.recordings[row]]
        seen[test.recordings[row]] += 1

    def heard(path: str, start: float, label: str) -> View:
        band, end = (0.0, shape.frequency_range[1]), start + shape.segment_seconds
        excerpt = audiofeat.read_excerpt(path, start, end, band=band, channel=shape.channel)
        has_lines = are_ships(manifest) or is_ship(label)
        return View(excerpt, [], lines=ship_picture(path, start, end, shape.channel) if has_lines else None)

    worst = [
        _mistake(
            f"{test.classes[test.labels[row]]}, taken for {test.classes[predicted[row]]}",
            _score(float(test.probabilities[row].max())),
            entries[name],
            start,
            partial(heard, entries[name].path, start, str(test.classes[test.labels[row]])),
        )
        for row in sorted(turns, key=turns.__getitem__)[:_MISTAKEN_SEGMENTS]
        for name, start in [(str(test.names[row]), float(test.starts[row]))]
    ]
    text = f"Wrong on {len(wrong):,} of {counted(len(predicted), 'test segment')}."
    text += f" Shown here are the {len(worst)} worst." * (len(worst) < len(wrong))
    advice = " Each plays the band that the model hears. Listen for wrong labels too." * bool(worst)
    return [Mistakes("Worst mistakes", text + advice, worst)]


def mistaken_events(folder: Path, manifest: Manifest, settings: TrainSettings, part: str) -> list[Mistakes]:
    """The surest false alarms, and the events that scored least, at each class's threshold."""
    decisions = Decisions.load(folder / DECISIONS)
    # As the table spells them.
    entries = {entry.path.encode(errors="backslashreplace").decode(): entry for entry in manifest.entries}
    labels = {as_text_cell(label): label for label in decisions.thresholds}
    alarms: list[Event] = []
    missed: list[Event] = []
    hits: dict[tuple[str, str], list[Event]] = defaultdict(list)
    # Row by row, since the table holds every faint peak of every class, which can be millions.
    with (folder / f"{part}_events.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            label, score = labels[row["label"]], float(row["score"]) if row["score"] else None
            is_kept = score is not None and score >= decisions.thresholds[label]
            if row["outcome"] in ("hit", "false alarm" if is_kept else "missed"):
                shape = decisions.shapes[label]
                event = Event(float(row["start"]), float(row["end"]), label, shape.low, shape.high, score, row["path"])
                (hits[row["path"], label] if row["outcome"] == "hit" else alarms if is_kept else missed).append(event)
    for (path, label), own in hits.items():
        marked = [each for each in entries[path].events or () if (each.label, each.status) == (label, "present")]
        missed += _too_faint(own, marked, decisions.thresholds[label])
    alarms.sort(key=lambda event: -(event.score or 0))
    missed.sort(key=lambda event: event.score or 0)

    def mistake(event: Event, is_missed: bool) -> Mistake:
        entry = entries[event.path or ""]
        is_touched = any(
            hit.start < event.end and event.start < hit.end and score_of(hit) >= decisions.thresholds[event.label]
            for hit in hits[event.path or "", event.label]
        )
        read = partial(view_of, entry.path, event, settings.channel)
        shown = _mistake(event.label, _score(event.score), entry, event.start, read)
        return replace(shown, note=_TOUCHED[is_missed] * is_touched)

    def kind(title: str, noun: str, own: Sequence[Event], which: str, advice: str = "") -> Mistakes:
        worst = [mistake(event, own is missed) for event in own[:_EVENTS_OF_A_KIND]]
        shown = f" Shown here are the {len(worst)} {which}." * (len(worst) < len(own))
        return Mistakes(title, f"{counted(len(own), noun)} in all.{shown}" + advice * bool(own), worst)

    advice = " Listen to them, since some may be calls that nobody marked."
    return [
        kind("False alarms", "false alarm", alarms, "with the highest scores", advice),
        kind("Missed calls", "missed call", missed, "with the lowest scores"),
    ]


def _too_faint(hits: Sequence[Event], marked: Sequence[Event], threshold: float) -> list[Event]:
    """The calls that only a peak below the threshold hits, each with that peak's score."""
    reached = [call for _, call in events_hit(hits, marked)]
    # Matched without the faint ones, which could otherwise push a detection off its own call.
    for _, call in events_hit([hit for hit in hits if score_of(hit) >= threshold], reached):
        reached.remove(call)
    faint = {id(call): hit for hit, call in events_hit([hit for hit in hits if score_of(hit) < threshold], reached)}
    return [
        replace(faint.get(id(call)) or replace(hits[0], score=None), start=call.start, end=call.end) for call in reached
    ]
