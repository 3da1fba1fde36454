"""`sonar-cls export`."""

import sonar_cls
from sonar_cls.models.runs import run_folder
from sonar_cls.wording import counted


def export(
    run: str, *, out: str = "model.onnx", int8: bool = False, backbone: str | None = None, overwrite: bool = False
) -> None:
    """Write a run as one ONNX file, from waveforms to probabilities, that needs no torch.

    Args:
        run: The run folder of a classifier or a detector.
        out: The file to write.
        int8: Round the backbones' matrices to 8 bits: smaller and faster. The change in scores is reported.
        backbone: Where the run's backbone is now, if it has moved.
        overwrite: Replace the file if it exists.
    """
    run_folder(run).metrics()
    result = sonar_cls.export(run, out, int8=int8, backbone=backbone, overwrite=overwrite)
    print(f"Wrote {result.path} ({result.megabytes:.1f} MB, {'int8' if int8 else 'fp32'}).")
    print(f"Compared with the run on {counted(result.segments, 'segment')} of {result.audio}.")
    print(
        f"Probabilities change by {result.mean_change:.2g} on average and {result.largest_change:.2g} at most, "
        f"and the decision changes on {counted(result.changed_decisions, 'segment')}."
    )
