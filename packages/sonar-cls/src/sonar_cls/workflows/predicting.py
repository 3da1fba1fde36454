"""Running a classifier over many files, and writing all that was asked for."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods.experiment.files import Journal
from tqdm import tqdm

from sonar_cls.data.named_files import ENDINGS, NAME_ERRORS
from sonar_cls.models.classifier import Classifier, Timeline
from sonar_cls.settings import prediction_settings
from sonar_cls.surveys import timeline_files as annotations
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

# What shows, near its start, that a file is ours, even once a spreadsheet or Raven has saved it again.
_SIGNATURES = {
    "_files.csv": rb"predicted\W+probability\W+segments",
    ENDINGS["raven"]: rb"\tAnnotation\tProbability",
    ENDINGS["spectrogram"]: rb"Software\0Matplotlib",
}


@dataclass(frozen=True)
class Outputs:
    """`segments` is the main CSV. The verdicts, and a folder for the files made per recording, go beside it."""

    segments: Path
    raven: bool = False
    audacity: bool = False
    spectrogram: bool = False

    @property
    def verdicts(self) -> Path:
        return self.segments.parent / f"{self.segments.stem}_files.csv"

    @property
    def folder(self) -> Path:
        return self.segments.parent / f"{self.segments.stem}_annotations"

    def about(self, name: Path) -> dict[str, Path]:
        """Each file that is asked for about the recording of that name."""
        return {kind: self.folder / f"{name}{ending}" for kind, ending in ENDINGS.items() if getattr(self, kind)}


def is_own(path: Path) -> bool:
    """Whether `predict` wrote it. Audacity's labels have no header, so their name has to do."""
    with path.open("rb") as file:
        start = file.read(1024)
    return all(re.search(signature, start) for ending, signature in _SIGNATURES.items() if path.name.endswith(ending))


def survey(
    classifier: Classifier,
    files: dict[Path, Path],
    outputs: Outputs,
    journal: Journal,
    hop_seconds: float | None = None,
    channel: int | None = None,
    progress: bool = False,
) -> tuple[list[Timeline], dict[Path, str]]:
    """The timeline of each readable file, and what went wrong with any file. What `journal` has is not done again."""
    shape = prediction_settings(classifier.settings, hop_seconds, channel)
    timelines: list[Timeline] = []
    failures: dict[Path, str] = {}
    notes: dict[Path, list[str]] = {}
    narrow: list[str] = []

    def write_tables() -> None:
        annotations.write_segments(outputs.segments, timelines, classifier.classes)
        annotations.write_verdicts(outputs.verdicts, timelines, failures, notes)

    def timeline_of(file: Path) -> Timeline:
        if arrays := journal.result(file):
            return Timeline(file, classifier.classes, *map(np.array, arrays))
        timeline = classifier.predict(file, hop_seconds=hop_seconds, channel=channel)
        journal.add(file, [array.tolist() for array in (timeline.starts, timeline.ends, timeline.probabilities)])
        return timeline

    with journal.running(write_tables):
        for file, name in tqdm(files.items(), "Classifying", unit="file", disable=None if progress else True):
            try:
                info = audiofeat.probe(file)
                timelines.append(timeline := timeline_of(file))
                notes[file] = list(info.notes)
                if (nyquist := info.sample_rate / 2) < (top := shape.frequency_range[1]):
                    narrow.append(str(file))
                    notes[file].append(
                        f"It has no sound above {nyquist:,g} Hz, and the model listens up to {top:,g} Hz."
                    )
                _annotate(outputs.about(name), timeline, shape, min(nyquist, top))
            except (audiofeat.AudioError, _UnwritableName) as error:
                failures[file] = str(error)
                logger.warning("%s", error)
    if narrow:
        logger.warning(
            "Part of the model's band, which reaches %s Hz, is missing from %s sampled too slowly: %s. "
            "Unless it was trained on such files, trust those verdicts less.",
            *(f"{shape.frequency_range[1]:,g}", counted(len(narrow), "file"), some(narrow)),
        )
    return timelines, failures


class _UnwritableName(Exception):
    """A fault of one file's name, unlike a full disk, which the other files would meet too."""


def _annotate(paths: dict[str, Path], timeline: Timeline, shape: audiofeat.FeatureSettings, top: float) -> None:
    """Writes those that are missing. The journal has made sure that any other is this job's own, perhaps edited."""
    refusals = []
    for kind, path in paths.items():
        try:
            if os.path.lexists(path):
                continue
            if kind == "raven":
                annotations.write_raven(path, timeline, shape.channel, top)
            elif kind == "audacity":
                annotations.write_audacity(path, timeline)
            else:
                from sonar_cls.pages.spectrogram import write_spectrogram

                write_spectrogram(path, timeline, shape)
        except OSError as error:
            if error.errno not in NAME_ERRORS:
                raise
            refusals.append(f"its {ENDINGS[kind]} cannot be written ({error.strerror})")
    if refusals:
        raise _UnwritableName(f"{timeline.path}: {'; '.join(refusals)}. Rename it.")
