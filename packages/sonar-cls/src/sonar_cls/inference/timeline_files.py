"""Timelines as tables, and as annotations for Raven and Audacity."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from petl_methods.experiment.files import as_text_cell, write_table, write_text

if TYPE_CHECKING:
    from sonar_cls.inference.classifier import Timeline


class Event(NamedTuple):
    """Consecutive segments of one class, with its mean probability over them."""

    start: float
    end: float
    label: str
    probability: float


def events(timeline: "Timeline") -> Iterator[Event]:
    labels, confidences = timeline.labels, timeline.probabilities.max(axis=1)
    for label, run in groupby(range(len(labels)), labels.__getitem__):
        indices = list(run)
        yield Event(timeline.starts[indices[0]], timeline.ends[indices[-1]], label, confidences[indices].mean())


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
    """A selection table. Raven counts channels from 1, and refuses a frequency above the file's Nyquist."""
    lines = [
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Begin File\tAnnotation\tProbability\tBegin Path\tFile Offset (s)"
    ]
    for number, event in enumerate(events(timeline), 1):
        lines.append(
            f"{number}\tSpectrogram 1\t{(channel or 0) + 1}\t{event.start:.6f}\t{event.end:.6f}\t0.0\t"
            f"{top_frequency:.1f}\t{_cell(timeline.path.name)}\t{_cell(event.label)}\t{event.probability:.4f}\t"
            f"{_cell(str(timeline.path.resolve()))}\t{event.start:.6f}"
        )
    write_text(path, "\n".join(lines) + "\n")


def write_audacity(path: Path, timeline: "Timeline") -> None:
    write_text(
        path, "".join(f"{event.start:.6f}\t{event.end:.6f}\t{_cell(event.label)}\n" for event in events(timeline))
    )


def _cell(text: str) -> str:
    """These files are opened in spreadsheets too, and have no quoting for a tab or a line break."""
    return str(as_text_cell("".join(character if character.isprintable() else " " for character in text)))
