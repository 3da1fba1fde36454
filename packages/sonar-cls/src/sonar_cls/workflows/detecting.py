"""Running a detector over many files. Nothing here imports torch until a file needs the model."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import claim, require_writable
from petl_methods.experiment.hardware import Hardware
from tqdm import tqdm

from sonar_cls.data import recorders
from sonar_cls.data.named_files import find_files
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.runs import DECISIONS, run_folder, trained_settings
from sonar_cls.models.window_scores import band_caveat, events_of, rate_caveats, thresholds_of
from sonar_cls.results.findings import Findings
from sonar_cls.results.survey import Survey
from sonar_cls.settings import prediction_settings
from sonar_cls.surveys.kept_scores import KeptScores, Outcome, key_of
from sonar_cls.surveys.ownership import OwnFiles
from sonar_cls.surveys.survey_files import SurveyFiles
from sonar_cls.wording import counted, some

if TYPE_CHECKING:
    from sonar_cls.models.detector import Detector

logger = logging.getLogger(__name__)


def detect(
    run: str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    raven: bool = False,
    audacity: bool = False,
    time_pattern: str | None = None,
    group_by: str | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> Survey:
    """Finds events in any amount of audio. A file that cannot be read is listed in the result's `failures`.

    Each file's scores are kept beside `out`. A repeat, with any threshold, runs the model only on what is new, and
    processes that make the same call share the work.

    Args:
        run: A detection run's folder.
        paths: Audio files, or folders of them.
        out: The CSV of events. Without it nothing is written or kept.
        threshold: The lowest score to report. By default each class's own, for the best F1 in validation.
        false_alarms_per_hour: Take each class's threshold from this rate in validation instead.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        time_pattern: How the files' names give their time, such as "%d%m%y_%H%M". By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace outputs that were edited, or are of another run or other files.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar.
    """
    folder = run_folder(run)
    settings = trained_settings(folder, "detect")
    shape, decisions = (
        prediction_settings(settings, settings.hop_seconds, channel),
        Decisions.load(folder.path / DECISIONS),
    )
    thresholds = thresholds_of(decisions, threshold, false_alarms_per_hour)
    files = find_files([paths] if isinstance(paths, str | os.PathLike) else paths)
    origins = recorders.place(files, time_pattern, group_by)
    recordings = {file: Findings(file, files[file], each.clock, each.recorder) for file, each in origins.items()}
    model = {"run": folder.identity(), "channel": shape.channel, "sample_rate": shape.sample_rate}
    model |= {"window": shape.segment_samples, "hop": shape.hop_samples}
    formats = ["raven"] * raven + ["audacity"] * audacity
    job = _Job(recordings, _keys_of(recordings), model, formats, overwrite, [*files, *folder.files()])

    scorer = _Scorer(run, backbone, hardware, channel)

    def searched(place: Path) -> Survey:
        narrow = job.search(KeptScores(place, model), scorer.scores, decisions, thresholds, shape.sample_rate, progress)
        survey = Survey(list(recordings.values()), decisions, thresholds)
        survey.warnings[:0] = [*rate_caveats(decisions, false_alarms_per_hour), *narrow]
        for warning in survey.warnings:
            logger.warning("%s", warning)
        return survey

    if out is None:
        if formats:
            raise InputError(f"`{formats[0]}` writes files, so it needs `out`.")
        with TemporaryDirectory() as place:
            return searched(Path(place))
    outputs = SurveyFiles(Path(out).expanduser())
    require_writable(outputs.events.parent)
    outputs.events.parent.mkdir(parents=True, exist_ok=True)
    with job.holding(outputs):
        pass
    try:
        survey = searched(outputs.events.parent)
        job.write(outputs, survey, shape.channel)
    except (KeyboardInterrupt, OSError):
        logger.warning("The survey is not complete. Repeat the command to go on: finished files are not done again.")
        raise
    return survey


def _keys_of(recordings: dict[Path, Findings]) -> dict[Path, str]:
    """An empty key for a file that cannot be opened, which is given its error."""
    keys = dict.fromkeys(recordings, "")
    for file, recording in recordings.items():
        try:
            keys[file] = key_of(file)
        except OSError as error:
            recording.error = f"{file}: {error.strerror}"
            logger.warning("%s", recording.error)
    return keys


@dataclass
class _Scorer:
    """Loads the model for the first readable file that needs it, so a repeat with a bad file in it loads none."""

    run: str | Path
    backbone: str | None
    hardware: Hardware | None
    channel: int | None
    detector: "Detector | None" = None

    def scores(self, file: Path) -> Outcome:
        if self.detector is None:
            try:
                audiofeat.probe(file)
            except audiofeat.AudioError as error:
                return str(error)
            from sonar_cls.models.detector import Detector

            self.detector = Detector(self.run, backbone=self.backbone, hardware=self.hardware)
        try:
            return self.detector._scores(file, self.channel)
        except audiofeat.AudioError as error:
            return str(error)


@dataclass
class _Job:
    recordings: dict[Path, Findings]
    keys: dict[Path, str]
    model: Mapping[str, object]
    formats: list[str]
    overwrite: bool
    inputs: list[Path]

    @contextmanager
    def holding(self, outputs: SurveyFiles) -> Iterator[OwnFiles]:
        """Waits for any other worker to finish writing, and refuses outputs that are not this job's to replace."""
        with claim(*outputs.tables, overwrite=True, inputs=self.inputs, wait=True):
            own = OwnFiles(outputs.events, self.overwrite)
            self.formats = sorted({*self.formats, *own.earlier_formats})
            planned = (outputs.annotations(each, self.formats).values() for each in self.recordings.values())
            own.check(outputs.tables, chain.from_iterable(planned), self.model, self.keys)
            yield own

    def search(
        self,
        kept: KeptScores,
        compute: Callable[[Path], Outcome],
        decisions: Decisions,
        thresholds: dict[str, float],
        model_rate: int,
        progress: bool,
    ) -> list[str]:
        """Fills in the recordings. Returns a sentence if some lack part of the model's band."""
        keys, narrow = {file: key for file, key in self.keys.items() if key}, []
        bar = partial(tqdm, desc="Detecting", total=len(keys), unit="file", disable=None if progress else True)
        for file, scores in bar(kept.of_each(keys, compute)):
            recording = self.recordings[file]
            if isinstance(scores, str):
                recording.error = scores
                logger.warning("%s", scores)
                continue
            recording.seconds, recording.sample_rate = scores.seconds, scores.sample_rate
            recording.keep(events_of(decisions, scores, thresholds), decisions)
            recording.notes += scores.notes
            if caveat := band_caveat(decisions, model_rate, scores.sample_rate):
                recording.notes.append(caveat)
                narrow.append(file.name)
        if reused := sum(each.seconds > 0 for each in self.recordings.values()) - kept.computed:
            logger.info("Took the scores of %s from %s.", counted(reused, "file"), kept.folder.parent)
        sentence = (
            f"Part of the model's band, which reaches {model_rate / 2:,g} Hz, is missing from "
            f"{counted(len(narrow), 'file')} sampled too slowly: {some(sorted(narrow))}. Events there may be missed."
        )
        return [sentence] if narrow else []

    def write(self, outputs: SurveyFiles, survey: Survey, channel: int | None) -> None:
        done = {file: key for file, key in self.keys.items() if self.recordings[file].seconds}
        with self.holding(outputs) as own, own.writing(self.model, self.formats, done):
            outputs.write(survey, self.formats, channel, own)
        if edited := own.kept_edits:
            logger.warning(
                "Kept your edits to %s, whatever the threshold is now: %s. `overwrite` replaces them.",
                *(counted(len(edited), "annotation file"), some(map(str, edited))),
            )
