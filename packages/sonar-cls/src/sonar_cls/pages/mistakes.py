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
from sonar_cls.data.corpora.manifest import Manifest, portable
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.runs import DECISIONS, PREDICTIONS
from sonar_cls.pages.views import View, moment, view_of
from sonar_cls.results.matching import events_hit, score_of
from sonar_cls.results.predictions import Predictions
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.wording import counted

_MISTAKEN_SEGMENTS, _EVENTS_OF_A_KIND = 9, 6


@dataclass(frozen=True)
class Mistake:
    """`view` is None if the audio cannot be read, and `problem` then says why."""

    verdict: str
    figure: str
    name: str
    moment: str
    view: View | None
    problem: str = ""


@dataclass(frozen=True)
class Mistakes:
    title: str
    text: str
    worst: Sequence[Mistake]


def _mistake(verdict: str, figure: str, name: str, start: float, read: Callable[[], View]) -> Mistake:
    try:
        return Mistake(verdict, figure, name, moment(start), read())
    except audiofeat.AudioError as error:
        return Mistake(verdict, figure, name, moment(start), None, portable(str(error)))


def mistaken_segments(folder: Path, manifest: Manifest, settings: TrainSettings) -> list[Mistakes]:
    """Those that gave the true class least, but no recording's second before every recording's first."""
    test, shape = Predictions.load(folder / PREDICTIONS), feature_settings(settings)
    predicted, paths = test.probabilities.argmax(axis=1), {entry.name: entry.path for entry in manifest.entries}
    wrong = np.flatnonzero(predicted != test.labels)
    seen, turns = Counter[str](), {}
    for row in wrong[np.argsort(test.probabilities[wrong, test.labels[wrong]], kind="stable")].tolist():
        turns[row] = seen[test.recordings[row]]
        seen[test.recordings[row]] += 1

    def heard(path: str, start: float) -> View:
        band = (0.0, shape.frequency_range[1])
        return View(
            audiofeat.read_excerpt(path, start, start + shape.segment_seconds, band=band, channel=shape.channel), []
        )

    worst = [
        _mistake(
            f"{test.classes[test.labels[row]]}, taken for {test.classes[predicted[row]]}",
            f"{test.probabilities[row].max():.0%}",
            name,
            start,
            partial(heard, paths[name], start),
        )
        for row in sorted(turns, key=turns.__getitem__)[:_MISTAKEN_SEGMENTS]
        for name, start in [(str(test.names[row]), float(test.starts[row]))]
    ]
    text = f"Wrong on {len(wrong):,} of {counted(len(predicted), 'test segment')}."
    advice = " These are the worst, in the band that the model hears. Listen for wrong labels too." * bool(worst)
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
    # A peak too faint to count may only touch its event, and it is the event that was missed.
    for (path, label), own in hits.items():
        marked = [each for each in entries[path].events or () if (each.label, each.status) == (label, "present")]
        faint = ((hit, event) for hit, event in events_hit(own, marked) if score_of(hit) < decisions.thresholds[label])
        missed += [replace(hit, start=event.start, end=event.end) for hit, event in faint]
    alarms.sort(key=lambda event: -(event.score or 0))
    missed.sort(key=lambda event: event.score or 0)

    def mistake(event: Event) -> Mistake:
        entry = entries[event.path or ""]
        figure = "no detection" if event.score is None else f"score {event.score:.2g}"
        read = partial(view_of, entry.path, event, settings.channel)
        return _mistake(event.label, figure, entry.name, event.start, read)

    return [
        Mistakes(
            title,
            f"{counted(len(own), noun)} in {part}." + advice * bool(own),
            [*map(mistake, own[:_EVENTS_OF_A_KIND])],
        )
        for title, noun, own, advice in (
            ("False alarms", "false alarm", alarms, " These scored most. Some may be events that nobody marked."),
            ("Missed events", "missed event", missed, " These scored least."),
        )
    ]
