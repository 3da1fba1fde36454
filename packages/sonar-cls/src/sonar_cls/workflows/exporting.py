"""Writing a run as one ONNX file. Torch is imported only once the run and the output are known to be usable."""

from dataclasses import dataclass
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import claim, replacing
from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.centres.model import CentreModel, model_of
from sonar_cls.wording import counted
from sonar_cls.workflows.tasks import TASKS


@dataclass(frozen=True)
class Export:
    """A file that was written, and how its probabilities differ from the run's.

    Attributes:
        path: The file.
        megabytes: Its size.
        audio: What the two were compared on, in words.
        segments: How many segments that was.
        largest_change: Over every segment and class.
        mean_change: The mean, over segments, of each one's largest change.
        changed_decisions: Segments with another answer or, of a detector, on the other side of a threshold.
        precision: "fp32"; "int8"; or "int8 weights", if computing in 8 bits too would have changed too much.
        runner: For a detector, the program that runs the file over recordings.
    """

    path: Path
    megabytes: float
    audio: str
    segments: int
    largest_change: float
    mean_change: float
    changed_decisions: int
    precision: str = "fp32"
    runner: Path | None = None

    def as_text(self) -> str:
        """What the command prints."""
        step = 'To use it, open it with onnxruntime, as the manual\'s "Exporting a model" describes.'
        if self.runner:
            step = f"To run it without torch: python {self.runner} RECORDINGS --out events.csv"
        return (
            f"Wrote {self.path} ({self.megabytes:.1f} MB, {self.precision}). It agrees with the run on "
            f"{self.segments - self.changed_decisions:,} of {counted(self.segments, 'segment')} of {self.audio}.\n"
            f"Its probabilities differ from the run's by {self.mean_change:.2g} on average, and by "
            f"{self.largest_change:.2g} at most.\n{step}"
        )


def export(
    run: str | Path,
    out: str | Path = "model.onnx",
    *,
    int8: bool = False,
    backbone: str | None = None,
    overwrite: bool = False,
) -> Export:
    """Write a run as one ONNX file that needs no torch. A detector gets a small runner beside it.

    Args:
        run: The run folder of a classifier or a detector.
        out: The file to write. None is left if the model cannot be made to agree with the run.
        int8: Round the backbones' matrices to 8 bits, for a smaller file. At most 1 decision in 100 may change.
        backbone: Where the run's backbone is now, if it has moved. It must hold the same weights.
        overwrite: Replace `out` if it exists.
    """
    model, out = model_of(run, None, backbone, Hardware(accelerator="cpu", precision="fp32")), Path(out).expanduser()
    runner = out.with_suffix(".pyz") if isinstance(model, CentreModel) else None
    if runner == out:
        raise InputError(f"{out} is the name that the runner would get. Give an `out` that ends in .onnx.")
    with claim(out, runner, overwrite=overwrite, inputs=model.folder.files()):
        from sonar_cls.exporting.bundle import runner_file
        from sonar_cls.exporting.onnx_file import checked_file

        content, precision, audio, changes = checked_file(model, TASKS[model.settings.task].read, int8)
        for path, own in [(out, content), *([(runner, runner_file())] if runner else [])]:
            with replacing(path) as temporary:
                temporary.write_bytes(own)
    largest, mean = float(changes.probabilities.max()), float(changes.probabilities.mean())
    count, megabytes = len(changes.probabilities), len(content) / 1e6
    return Export(out, megabytes, audio, count, largest, mean, changes.decisions, precision, runner)
