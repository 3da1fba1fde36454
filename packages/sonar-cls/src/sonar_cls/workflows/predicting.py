"""`predict`: a classifier over many files. Nothing here imports torch until a file needs the model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import audiofeat
from petl_methods.experiment.files import write_table
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.annotations import audacity as audacity_labels
from sonar_cls.data.annotations import raven as raven_tables
from sonar_cls.data.named_files import find_files
from sonar_cls.models.model import WindowModel
from sonar_cls.models.timeline import NO_SIGNAL, Timeline, runs_of, timeline_of
from sonar_cls.results.timelines import FILE_COLUMNS, Timelines
from sonar_cls.settings import prediction_settings
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.outputs import Outputs, Writer
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)


def predict(
    run: str | Path,
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    raven: bool = False,
    audacity: bool = False,
    spectrogram: bool = False,
    hop_seconds: float | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> Timelines:
    """Classify recordings of any length. Repeat it to go on, or to add recordings.

    Args:
        run: A classifier's run folder.
        paths: Audio files, or folders of them.
        out: The CSV of each segment's probabilities. OUT_files.csv, beside it, has each file's verdict and notes.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        spectrogram: Draw each file's spectrogram and timeline, in OUT_annotations.
        hop_seconds: From one segment's start to the next. By default segments do not overlap.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace outputs that were edited, or are of another run or other files.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar.
    """
    model = WindowModel(run, "classify", backbone, hardware)
    job = Job(model, prediction_settings(model.settings, hop_seconds, channel), scheduler, progress)
    files = find_files(paths)
    formats = {"raven": raven, "audacity": audacity, "spectrogram": spectrogram}
    outputs, top = Outputs.asked(out, ["files.csv"], files, formats, overwrite), job.shape.frequency_range[1]
    given = {str(file.absolute()): file for file in files}
    timelines, failures, notes, tops, dead = {}, {}, {}, {}, []
    with outputs.held(job, model.folder) if outputs else nullcontext() as kept:
        for clip, scores in job.run(map(audiofeat.Clip, given), kept):
            file = given[clip.path]
            if isinstance(scores, str):
                failures[file] = scores
                logger.warning("%s", scores)
                continue
            timelines[file], tops[file] = timeline_of(file, model.classes, scores), min(scores.sample_rate / 2, top)
            notes[file] = list(filter(None, [*scores.repairs, scores.silence_note]))
            dead += [file.name] * (NO_SIGNAL in timelines[file].labels)
            if tops[file] < top:
                notes[file].append(
                    f"It has no sound above {tops[file]:,g} Hz, and the model listens up to {top:,g} Hz."
                )
        if dead:
            logger.warning(
                "Some or all of %s has no signal, and so no class: %s.", counted(len(dead), "file"), some(sorted(dead))
            )
        if narrow := [file.name for file in files if tops.get(file, top) < top]:
            logger.warning(
                "Part of the model's band, which reaches %s Hz, is missing from %s sampled too slowly: %s. "
                "For such files, train with a `sample_rate` as low as theirs.",
                *(f"{top:,g}", counted(len(narrow), "file"), some(narrow)),
            )
        failures = {file: failures[file] for file in files if file in failures}
        result = Timelines([timelines[file] for file in files if file in timelines], failures, notes)
        if outputs:
            with outputs.writing(timelines):
                for each in result.timelines if outputs.annotates else ():
                    if refusal := outputs.annotate(each.path, _writers(each, job.shape, tops[each.path])):
                        failures[each.path] = refusal
                columns = ["path", "start", "end", "predicted", *(f"p_{name}" for name in model.classes)]
                outputs.write(None, partial(write_table, columns=columns, rows=result))
                outputs.write("files.csv", partial(write_table, columns=FILE_COLUMNS, rows=result.files()))
    return result


def _writers(timeline: Timeline, shape: audiofeat.FeatureSettings, top: float) -> Mapping[str, Writer]:
    def draw(path: Path) -> None:
        from sonar_cls.pages.spectrogram import write_spectrogram  # matplotlib is slow to import.

        write_spectrogram(path, timeline, shape)

    events = list(runs_of(timeline))
    raven = partial(raven_tables.write, events=events, audio=timeline.path, nyquist=top, channel=shape.channel)
    return {
        "raven": raven,
        "audacity": partial(audacity_labels.write, events=events, audio=timeline.path),
        "spectrogram": draw,
    }
