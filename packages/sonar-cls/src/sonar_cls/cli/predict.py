"""`sonar-cls predict`."""

from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import Journal
from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.runs import run_folder
from sonar_cls.wording import counted, some

_VERDICTS_SHOWN = 20


def predict(
    run: str,
    *paths: str,
    out: str = "predictions.csv",
    raven: bool = False,
    audacity: bool = False,
    spectrogram: bool = False,
    hop_seconds: float | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Classify recordings of any length. Repeat an interrupted command to go on.

    Args:
        run: A run folder.
        paths: Audio files, or folders of them.
        out: The CSV of each segment's probabilities. OUT_files.csv, beside it, has each file's verdict and notes.
        raven: Write a Raven selection table per file, in OUT_annotations.
        audacity: Write Audacity labels per file, in OUT_annotations.
        spectrogram: Draw each file's spectrogram and timeline, in OUT_annotations.
        hop_seconds: From one segment's start to the next. By default segments do not overlap.
        channel: The channel to use, from 0. By default as in training.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace earlier predictions, finished or not, and these files' annotations.
        hardware: Only accelerator and precision apply.
    """
    run_folder(run).metrics()
    asked = {"run": run_folder(run), "hop_seconds": hop_seconds, "channel": channel}
    asked |= {"raven": raven, "audacity": audacity, "spectrogram": spectrogram}
    from sonar_cls.data.named_files import find_files
    from sonar_cls.models.classifier import Classifier
    from sonar_cls.workflows.predicting import Outputs, is_own, survey

    files, outputs = find_files(paths), Outputs(Path(out), raven, audacity, spectrogram)
    tables = [outputs.segments, outputs.verdicts]
    journal = Journal(tables, asked, overwrite, files, lambda file: [*outputs.about(files[file]).values()], is_own)
    classifier = Classifier(run, backbone=backbone, hardware=hardware)
    timelines, failures = survey(classifier, files, outputs, journal, hop_seconds, channel, progress=True)
    for timeline in timelines[:_VERDICTS_SHOWN]:
        print(f"{some([str(timeline.path)])}: {timeline.verdict} ({timeline.confidence:.0%})")
    also = f", annotations in {outputs.folder}" if raven or audacity or spectrogram else ""
    print(f"{counted(len(timelines), 'file')}: segments in {outputs.segments}, verdicts in {outputs.verdicts}{also}.")
    if failures:
        what = "read" if failures.keys().isdisjoint(timeline.path for timeline in timelines) else "read or annotated"
        raise InputError(f"{counted(len(failures), 'file')} could not be {what}; {outputs.verdicts} says why.")
