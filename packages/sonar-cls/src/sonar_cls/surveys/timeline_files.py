"""Timelines as tables, and as annotations for Raven and Audacity."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from petl_methods.experiment.files import write_table

from sonar_cls.data.annotations import audacity, raven
from sonar_cls.data.corpora.event import Event

if TYPE_CHECKING:
    from sonar_cls.models.classifier import Timeline


def events(timeline: "Timeline") -> Iterator[Event]:
    """Each run of segments of one class, with its mean probability over them."""
    labels, confidences = timeline.labels, timeline.probabilities.max(axis=1)
    for label, run in groupby(range(len(labels)), labels.__getitem__):
        indices = list(run)
        start, end = float(timeline.starts[indices[0]]), float(timeline.ends[indices[-1]])
        yield Event(start, end, label, score=float(confidences[indices].mean()))


def write_segments(path: Path, timelines: Sequence["Timeline"], classes: Sequence[str]) -> None:
    rows = (
        [str(timeline.path), round(float(start), 6), round(float(end), 6), label, *row.round(6).tolist()]
        for timeline in timelines
        for start, end, label, row in zip(
            timeline.starts, timeline.ends, timeline.labels, timeline.probabilities, strict=True
        )
    )
    write_table(path, ["path", "start", "end", "predicted", *(f"p_{name}" for name in classes)], rows)


def write_verdicts(
    path: Path, timelines: Sequence["Timeline"], failures: Mapping[Path, str], notes: Mapping[Path, Sequence[str]]
) -> None:
    """A file has both a verdict and an error if it was classified but an annotation could not be written."""
    verdicts: dict[Path, list[object]] = {
        each.path: [each.verdict, round(each.confidence, 6), len(each.starts)] for each in timelines
    }
    verdicts |= {file: [None, None, 0] for file in failures if file not in verdicts}
    rows = ([str(file), *row, failures.get(file), " ".join(notes.get(file, ()))] for file, row in verdicts.items())
    write_table(path, ["path", "predicted", "probability", "segments", "error", "notes"], rows)


def write_raven(path: Path, timeline: "Timeline", channel: int | None, top_frequency: float) -> None:
    raven.write(path, list(events(timeline)), audio=timeline.path, nyquist=top_frequency, channel=channel)


def write_audacity(path: Path, timeline: "Timeline") -> None:
    audacity.write(path, list(events(timeline)))
