"""`detect`: a detector over many files. Nothing here imports torch until a file needs the model."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import audiofeat
from petl_methods.experiment.files import write_json, write_table
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.annotations import audacity as audacity_labels
from sonar_cls.data.annotations import raven as raven_tables
from sonar_cls.data.named_files import find_files
from sonar_cls.models.centres.model import model_of
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import (
    threshold_caveats,
    thresholds_of,
)
from sonar_cls.models.runs import DECISIONS
from sonar_cls.results.counts.site_thresholds import thresholds_for
from sonar_cls.results.findings import Findings
from sonar_cls.results.presence import DAY_COLUMNS, HOUR_COLUMNS
from sonar_cls.results.survey import EVENT_COLUMNS, FILE_COLUMNS, Survey
from sonar_cls.settings import prediction_settings
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.outputs import Outputs
from sonar_cls.surveys.record import record_of, recordings_of
from sonar_cls.wording import counted, duration, some

logger = logging.getLogger(__name__)

ENDINGS = ("files.csv", "hours.csv", "days.csv", "presence.png", "record.json")


def detect(
    run: str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    threshold: float | None = None,
    false_alarms_per_hour: float | None = None,
    thresholds: str | Path | None = None,
    raven: bool = False,
    audacity: bool = False,
    time_pattern: str | None = None,
    group_by: str | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> Survey:
    """Find calls in any amount of audio. Repeat it to go on, to add recordings, or to change the threshold.

    Each file's scores are kept beside `out`, so a repeat runs the model only on what is new.

    Args:
        run: A detection run's folder.
        paths: Audio files, or folders of them.
        out: The CSV of detections. Each file's notes, and presence by hour and day, go beside it.
        threshold: The lowest score to report. By default each class's own, for the best F1 in validation.
        false_alarms_per_hour: Take each class's threshold from this rate in validation instead.
        thresholds: The table of each recorder's own thresholds that count wrote. Others keep the usual one.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        time_pattern: How the files' names give their time, in strftime's codes. By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace outputs that were edited, or are of another run or other files.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar.
    """
    model = model_of(run, "detect", backbone, hardware)
    decisions = Decisions.load(model.folder.path / DECISIONS)
    usual = thresholds_of(decisions, threshold, false_alarms_per_hour)
    job = Job(model, prediction_settings(model.settings, model.settings.hop_seconds, channel), scheduler, progress)
    files = find_files(paths)
    recordings = recordings_of(files, time_pattern, group_by)
    own = thresholds_for(Path(thresholds).expanduser(), recordings.values(), usual) if thresholds else {}
    outputs = Outputs.asked(out, ENDINGS, files, {"raven": raven, "audacity": audacity}, overwrite)
    with outputs.held(job, model.folder) if outputs else nullcontext() as kept:
        for clip, scores in job.run(map(audiofeat.Clip, recordings), kept):
            if isinstance(scores, str):
                recordings[clip.path].error = scores
                logger.warning("%s", scores)
            else:
                each = recordings[clip.path]
                each.decode(scores, decisions, usual | own.get(each.recorder, {}), job.shape.frequency_range[1])
        survey = Survey(list(recordings.values()), decisions, usual)
        survey.site_thresholds = own
        survey.record = record_of(model.folder, survey._recordings, time_pattern) | {
            "thresholds": survey.thresholds,
            "site_thresholds": [[name, *pair] for name, each in own.items() for pair in each.items()],
        }
        survey.new_recorders = survey.record["new_recorders"]
        # Even the highest rate that validation allows is no bound at a new recorder.
        if false_alarms_per_hour is None or {e.recorder for e in recordings.values()} - {*survey.new_recorders}:
            survey.warnings += threshold_caveats(decisions, threshold, false_alarms_per_hour)
        survey.warnings += _unsearched(list(recordings.values()), model.classes)
        survey.warnings += _unproven(survey, false_alarms_per_hour)
        for warning in survey.warnings:
            logger.warning("%s", warning)
        if outputs:
            _write(outputs, survey, job.shape.channel)
    return survey


def _unproven(survey: Survey, false_alarms_per_hour: float | None) -> list[str]:
    """A sentence on the new recorders that have no thresholds of their own."""
    new = [name for name in survey.new_recorders if len(survey.site_thresholds.get(name, ())) < len(survey.thresholds)]
    if not new:
        return []
    where = some((name or "an unnamed recorder" for name in new), 6)
    rate = "" if false_alarms_per_hour is None else f", and may be far above {false_alarms_per_hour:g} an hour"
    return [
        f"This run is new to {where}, so its rate of false alarms there is unknown{rate}. Judge a sample before you "
        "trust these detections."
    ]


def _unsearched(recordings: Sequence[Findings], classes: Sequence[str]) -> list[str]:
    """Sentences on the audio that counts as not recorded."""
    sentences = []
    if dead := {each.path.name: lost for each in recordings if (lost := each.seconds / 3600 - each.hours) > 1e-9}:
        most = some(sorted(dead, key=dead.__getitem__, reverse=True))
        sentences.append(f"Left out {duration(sum(dead.values()))} with no signal, in {most}.")
    if slow := [each for each in recordings if each.out_of_band]:
        lost_classes = some(classes[index] for index in sorted({i for each in slow for i in each.out_of_band}))
        sentences.append(
            f"{counted(len(slow), 'file')} sampled too slowly to hold {lost_classes} cannot show its absence, and "
            f"adds no hours for it: {some(each.path.name for each in slow)}."
        )
    return sentences


def _write(outputs: Outputs, survey: Survey, channel: int | None) -> None:
    read = [each for each in survey._recordings if each.seconds]
    with outputs.writing(each.path for each in read):
        for each in read if outputs.annotates else ():
            events = [
                replace(event, end=min(event.end, each.seconds))
                for event in each.events(each.packed, survey._decisions)
            ]
            raven = partial(
                raven_tables.write, events=events, audio=each.path, nyquist=each.sample_rate / 2, channel=channel
            )
            each.error = outputs.annotate(
                each.path, {"raven": raven, "audacity": partial(audacity_labels.write, events=events, audio=each.path)}
            )
        outputs.write(None, partial(write_table, columns=EVENT_COLUMNS, rows=survey))
        outputs.write("files.csv", partial(write_table, columns=FILE_COLUMNS, rows=survey.files()))
        outputs.write("record.json", lambda path: write_json(path, survey.record))
        if any(presence.recorded.any() for presence in survey._presences):
            from sonar_cls.pages.presence_chart import presence_chart  # matplotlib is slow to import.

            outputs.write("hours.csv", partial(write_table, columns=HOUR_COLUMNS, rows=survey.hours()))
            outputs.write("days.csv", partial(write_table, columns=DAY_COLUMNS, rows=survey.days()))
            outputs.write(
                "presence.png", lambda path: path.write_bytes(presence_chart(survey._presences, survey._classes))
            )
