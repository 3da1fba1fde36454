"""Running a classifier over many files, and writing all that was asked for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import Journal
from tqdm import tqdm

from sonar_cls.inference import timeline_files as annotations
from sonar_cls.inference.classifier import Classifier, Timeline
from sonar_cls.settings import prediction_settings

logger = logging.getLogger(__name__)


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


def find_files(paths: Sequence[str]) -> dict[Path, Path]:
    """Each audio file once, with a distinct relative name for what is written about it."""
    files: dict[Path, Path] = {}
    seen, taken = set(), set()
    for given in (Path(path).expanduser() for path in paths):
        if not given.exists():
            raise InputError(f"{given} does not exist.")
        found = audiofeat.find_audio(given) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given} holds no audio files.")
        for file in found:
            if (real := file.resolve()) in seen:
                continue
            seen.add(real)
            name = wanted = (file.relative_to(given) if given.is_dir() else Path(file.name)).with_suffix("")
            copies = 1
            while str(name).casefold() in taken:
                copies += 1
                name = wanted.with_name(f"{wanted.name} ({copies})")
            taken.add(str(name).casefold())
            files[file] = name
    return files


def survey(
    classifier: Classifier,
    files: dict[Path, Path],
    outputs: Outputs,
    journal: Journal,
    hop_seconds: float | None = None,
    channel: int | None = None,
    progress: bool = False,
) -> tuple[list[Timeline], dict[Path, str]]:
    """The timeline of each readable file, and why each other one failed. What `journal` has is not done again."""
    shape = prediction_settings(classifier.settings, hop_seconds, channel)
    timelines: list[Timeline] = []
    failures: dict[Path, str] = {}

    def write_tables() -> None:
        annotations.write_segments(outputs.segments, timelines, classifier.classes)
        annotations.write_verdicts(outputs.verdicts, timelines, failures)

    with journal.running(write_tables):
        for file, name in tqdm(files.items(), "Classifying", unit="file", disable=None if progress else True):
            if arrays := journal.result(file):
                timelines.append(Timeline(file, classifier.classes, *map(np.array, arrays)))
                continue
            try:
                timelines.append(timeline := classifier.predict(file, hop_seconds=hop_seconds, channel=channel))
            except audiofeat.AudioError as error:
                failures[file] = str(error)
                logger.warning("%s", error)
                continue
            _annotate(outputs, name, timeline, shape)
            journal.add(file, [array.tolist() for array in (timeline.starts, timeline.ends, timeline.probabilities)])
    return timelines, failures


def _annotate(outputs: Outputs, name: Path, timeline: Timeline, shape: audiofeat.FeatureSettings) -> None:
    stem = outputs.folder / name
    if outputs.raven:
        path = Path(f"{stem}.Table.1.selections.txt")
        annotations.write_raven(path, timeline, shape.channel, shape.frequency_range[1])
    if outputs.audacity:
        annotations.write_audacity(Path(f"{stem}.labels.txt"), timeline)
    if outputs.spectrogram:
        from sonar_cls.inference.spectrogram import write_spectrogram

        write_spectrogram(Path(f"{stem}.png"), timeline, shape)
