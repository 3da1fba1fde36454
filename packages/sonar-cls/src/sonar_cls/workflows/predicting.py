"""`predict`: a classifier over many files. Nothing here imports torch until a file needs the model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods.experiment.files import write_json, write_table
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.annotations import audacity as audacity_labels
from sonar_cls.data.annotations import raven as raven_tables
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.named_files import find_files
from sonar_cls.models.model import WindowModel
from sonar_cls.models.timeline import NO_SIGNAL, Timeline, segment_columns, timeline_of
from sonar_cls.results.passages import PASSAGE_COLUMNS
from sonar_cls.results.presence import DAY_COLUMNS, HOUR_COLUMNS
from sonar_cls.results.timelines import FILE_COLUMNS, Timelines
from sonar_cls.settings import prediction_settings
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.outputs import Outputs, Writer
from sonar_cls.surveys.record import record_of, recordings_of
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

ENDINGS = ("files.csv", "passages.csv", "hours.csv", "days.csv", "presence.png", "record.json")


def predict(
    run: str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    raven: bool = False,
    audacity: bool = False,
    spectrogram: bool = False,
    hop_seconds: float | None = None,
    time_pattern: str | None = None,
    group_by: str | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> Timelines:
    """Classify recordings of any length, and list each vessel's passage. Repeat it to go on, or to add recordings.

    Args:
        run: A classifier's run folder.
        paths: Audio files, or folders of them.
        out: The CSV of each segment's answer. The passages, presence and each file's answer and notes go beside it.
        raven: Write a Raven selection table of each file's passages, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        spectrogram: Draw each file's spectrogram above its answers and passages, in OUT_annotations.
        hop_seconds: From one segment's start to the next. By default segments do not overlap.
        time_pattern: How the files' names give their time, in strftime's codes. By default as recorders write it.
        group_by: A regular expression. Its match in a file's name is the file's recorder.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace outputs that were edited, or are of another run or other files.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar.
    """
    model = WindowModel(run, "classify", backbone, hardware)
    model.warn_if_it_cannot_refuse()
    job = Job(model, prediction_settings(model.settings, hop_seconds, channel), scheduler, progress)
    files = find_files(paths)
    recordings = recordings_of(files, time_pattern, group_by)
    formats = {"raven": raven, "audacity": audacity, "spectrogram": spectrogram}
    outputs, top = Outputs.asked(out, ENDINGS, files, formats, overwrite), job.shape.frequency_range[1]
    timelines = {}
    with outputs.held(job, model.folder) if outputs else nullcontext() as kept:
        for clip, scores in job.run(map(audiofeat.Clip, recordings), kept):
            each = recordings[clip.path]
            if isinstance(scores, str):
                each.error = scores
                logger.warning("%s", scores)
                continue
            timelines[each.path] = timeline_of(each.path, model.classes, scores)
            each.describe(scores)
            if (own := scores.sample_rate / 2) < top:
                each.notes.append(f"It has no sound above {own:,g} Hz, and the model listens up to {top:,g} Hz.")
        result = Timelines(list(recordings.values()), timelines, model.classes, model.folder.metrics()["corpus"])
        _warn(result, top)
        if outputs:
            _write(outputs, result, job.shape, record_of(model.folder, result._recordings, time_pattern))
    return result


def _warn(result: Timelines, top: float) -> None:
    if dead := [each.path.name for each in result.timelines if NO_SIGNAL in each.best_guesses]:
        logger.warning(
            "Time with no signal gets no class. It was found in %s: %s.", counted(len(dead), "file"), some(dead)
        )
    if narrow := [each.path.name for each in result._recordings if 0 < each.sample_rate / 2 < top]:
        logger.warning(
            "Part of the model's band, which reaches %s Hz, is missing from %s sampled too slowly: %s. "
            "For such files, train with a `sample_rate` as low as theirs.",
            *(f"{top:,g}", counted(len(narrow), "file"), some(narrow)),
        )
    if strange := result.mostly_unknown():
        logger.warning(
            "Most of the sound is unlike the training audio (%s). That is right for an empty sea. But a vessel that "
            "is heard by a new recorder or at a new site can be unknown too, and then it makes no passage. Listen to "
            "some of the sound. If it holds vessels, add clips from there and train again.",
            some(f"{share:.0%}{f' at {name}' * bool(name)}" for name, share in strange.items()),
        )


def _write(outputs: Outputs, result: Timelines, shape: audiofeat.FeatureSettings, record: dict[str, Any]) -> None:
    read, passages = [each for each in result._recordings if each.seconds], result._passages
    with outputs.writing(each.path for each in read):
        for each in read if outputs.annotates else ():
            top = min(each.sample_rate / 2, shape.frequency_range[1])
            writers = _writers(result._by_path[each.path], passages.parts[each.path], shape, top)
            each.error = outputs.annotate(each.path, writers)
        outputs.write(None, partial(write_table, columns=segment_columns(tuple(result._classes)), rows=result))
        outputs.write("files.csv", partial(write_table, columns=FILE_COLUMNS, rows=result.files()))
        outputs.write("passages.csv", partial(write_table, columns=PASSAGE_COLUMNS, rows=passages.rows))
        outputs.write("record.json", lambda path: write_json(path, record))
        if passages.presences:
            from sonar_cls.pages.presence_chart import presence_chart  # matplotlib is slow to import.

            outputs.write("hours.csv", partial(write_table, columns=HOUR_COLUMNS, rows=result.hours()))
            outputs.write("days.csv", partial(write_table, columns=DAY_COLUMNS, rows=result.days()))
            chart = presence_chart(passages.presences, result._classes, "passage")
            outputs.write("presence.png", lambda path: path.write_bytes(chart))


def _writers(
    timeline: Timeline, passages: Sequence[Event], shape: audiofeat.FeatureSettings, top: float
) -> Mapping[str, Writer]:
    def draw(path: Path) -> None:
        from sonar_cls.pages.spectrogram import write_spectrogram  # matplotlib is slow to import.

        write_spectrogram(path, timeline, shape, passages)

    raven = partial(raven_tables.write, events=passages, audio=timeline.path, nyquist=top, channel=shape.channel)
    return {
        "raven": raven,
        "audacity": partial(audacity_labels.write, events=passages, audio=timeline.path),
        "spectrogram": draw,
    }
