"""`sonar-cls detect`."""

import shlex
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.wording import counted


def detect(
    run: str,
    *paths: str,
    out: str = "events.csv",
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    raven: bool = False,
    audacity: bool = False,
    time_pattern: str | None = None,
    group_by: str | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Find events in any amount of audio. Repeat it to go on, to share the work, or to change the threshold.

    Args:
        run: A detection run's folder.
        paths: Audio files, or folders of them.
        out: The CSV of events. Each file's notes, presence by hour and day, and the model's scores go beside it.
        threshold: The lowest score to report. By default each class's own, for the best F1 in validation.
        false_alarms_per_hour: Take each class's threshold from this rate in validation instead.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        time_pattern: How the files' names give their time, in strftime's codes. By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace outputs that were edited, or are of another run or other files.
        hardware: Only accelerator and precision apply.
    """
    from sonar_cls.surveys.survey_files import SurveyFiles
    from sonar_cls.workflows import detecting as surveying

    survey = surveying.detect(
        run,
        paths,
        out,
        threshold=threshold,
        false_alarms_per_hour=false_alarms_per_hour,
        raven=raven,
        audacity=audacity,
        time_pattern=time_pattern,
        group_by=group_by,
        channel=channel,
        backbone=backbone,
        overwrite=overwrite,
        hardware=hardware,
        progress=True,
    )
    outputs = SurveyFiles(Path(out))
    _, files, hours, days, picture = outputs.tables
    annotations = f", annotations in {outputs.beside('annotations')}" * (raven or audacity)
    print(f"{survey.as_text()}\n\nEvents are in {out}, each file's count and notes in {files}{annotations}.")
    if any(survey.hours()):
        print(f"Presence is in {hours}, {days} and {picture}.")
    elif not any(row["clock_time"] for row in survey.files()):
        print("No file has a clock time. For presence by hour and day, give a --time_pattern such as %d%m%y_%H%M.")
    if len(survey):
        print(f"To listen to them and correct them: sonar-cls review {shlex.quote(out)}")
    if failures := survey.failures:
        raise InputError(f"{counted(len(failures), 'file')} could not be read or annotated; {files} says why.")
