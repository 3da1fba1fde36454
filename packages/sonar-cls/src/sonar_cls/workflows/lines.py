"""`lines`: what a sonar analyst measures, over many files. It needs no model, and never imports torch."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import write_table

from sonar_cls.data.named_files import find_files
from sonar_cls.results.lines import COLUMNS, FILE_COLUMNS, Lines
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.outputs import Outputs
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

_TOPS, _FULL_SCALES = (50, 20_000), (80, 300)


def lines(
    paths: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    sensitivity: float | None = None,
    max_frequency: float = 1000.0,
    channel: int | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: bool = False,
) -> Lines:
    """Draw LOFAR and DEMON pictures, and list tonals, propeller rates and levels. It needs no model.

    Args:
        paths: Recordings, or folders of them.
        out: The CSV of tonals and rates. Beside it go OUT_levels.csv, OUT_files.csv, and pictures in OUT_annotations.
        sensitivity: The level that fills the recorder's scale, in dB re 1 µPa, such as 176.5; its sign is ignored.
            Without it, levels are in dB of full scale.
        max_frequency: The highest tonal to look for, in Hz.
        channel: The channel to use, from 0. By default all are averaged.
        overwrite: Replace outputs that were edited, or are of other settings or other recordings.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        progress: Show a progress bar.
    """
    from sonar_cls.surveys.lines import Analyst, Measurements  # SciPy would slow the start of every command.

    if not _TOPS[0] <= max_frequency <= _TOPS[1]:
        raise InputError(f"`max_frequency` must be from {_TOPS[0]} to {_TOPS[1]:,} Hz, got {max_frequency:g}.")
    if sensitivity is not None and not _FULL_SCALES[0] <= abs(sensitivity) <= _FULL_SCALES[1]:
        raise InputError(
            f"`sensitivity` must be from {_FULL_SCALES[0]} to {_FULL_SCALES[1]} dB, got {sensitivity:g}. "
            "Give the level that fills the recorder's scale, in dB re 1 µPa."
        )
    analyst = Analyst(float(max_frequency), sensitivity and float(abs(sensitivity)), draws=out is not None)
    job, files = Job(analyst, audiofeat.FeatureSettings(channel=channel), scheduler, progress), find_files(paths)
    outputs = Outputs.asked(out, ["levels.csv", "files.csv"], files, {"spectrogram": analyst.draws}, overwrite)
    given = {str(file.absolute()): file for file in files}
    tracks, levels, failures, notes, pictures = {}, {}, {}, {}, dict[Path, Path]()
    # Pictures wait on disk until all outputs can be written together, since a survey may have thousands.
    with outputs.held(job, None, Measurements) if outputs else nullcontext() as kept, TemporaryDirectory() as waiting:
        for clip, measured in job.run(map(audiofeat.Clip, given), kept):
            file = given[clip.path]
            if isinstance(measured, Measurements):
                tracks[file], levels[file], notes[file] = measured.tracks, measured.levels, measured.notes
                pictures[file] = Path(waiting, str(len(pictures)))
                pictures[file].write_bytes(measured.picture.tobytes())
            else:
                failures[file] = str(measured)
                logger.warning("%s", measured)
        if lacking := [file.name for file in files if notes.get(file)]:
            logger.warning(
                "Part of %s is missing or could not be measured; see the notes: %s.",
                *(counted(len(lacking), "recording"), some(lacking)),
            )
        done, failures = [file for file in files if file in tracks], {f: failures[f] for f in files if f in failures}
        result = Lines({f: tracks[f] for f in done}, {f: levels[f] for f in done}, analyst.unit, failures, notes)
        if outputs:
            with outputs.writing(done):
                for file in done:
                    if refusal := outputs.annotate(file, {"spectrogram": partial(shutil.copyfile, pictures[file])}):
                        failures[file] = refusal
                outputs.write(None, partial(write_table, columns=COLUMNS, rows=result))
                outputs.write("levels.csv", partial(write_table, columns=result.level_columns, rows=result.levels()))
                outputs.write("files.csv", partial(write_table, columns=FILE_COLUMNS, rows=result.files()))
    return result
