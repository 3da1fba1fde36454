"""`sonar-cls train`."""

import shlex
from pathlib import Path
from typing import Literal

import audiofeat
from petl_methods.experiment.files import is_first_process
from petl_methods.experiment.study import folder_name

from sonar_cls.models.runs import REPORT, as_config, run_folder
from sonar_cls.settings import TrainSettings


def train(
    data: str | None = None,
    *,
    out: str | None = None,
    overwrite: bool = False,
    logger: Literal["tensorboard"] | None = None,
    settings: TrainSettings,
) -> None:
    """Train a classifier or a detector, test it on other recordings, and save the run.

    Args:
        data: A corpus folder, a folder of class folders, or a CSV; for detection, a folder of annotated recordings.
            Without it, vessels or calls are simulated.
        out: The run folder; by default runs/DATA-METHOD-seedN. An unfinished run there is resumed.
        overwrite: Replace the run that is there. If the data has changed, its test set is kept.
        logger: Also log the curves for TensorBoard, in the run's logs folder.
    """
    is_simulated = data is None
    if data is None and settings.task == "detect":
        from sonar_cls.data.annotations.synthetic_calls import simulate_calls

        data = str(simulate_calls(audiofeat.cache_folder() / "synthetic-calls"))
    elif data is None:
        from sonar_cls.data.corpora.synthetic import simulate_vessels

        data = str(simulate_vessels(audiofeat.cache_folder() / "synthetic-vessels"))
    fold = f"-fold{settings.split.fold}" if settings.split.folds else ""
    name = folder_name(f"{Path(data).resolve().stem}-{settings.method}{fold}-seed{settings.seed}")
    run = run_folder(out or Path("runs") / name)
    run.check_free(as_config(data, settings), overwrite)
    from sonar_cls.cli.terminal import results_text
    from sonar_cls.workflows import training

    metrics = training.train(data, run.path, settings, overwrite=overwrite, progress=True, logger=logger)
    if is_first_process(settings.hardware):
        command = f"sonar-cls {'detect' if settings.task == 'detect' else 'predict'} {shlex.quote(str(run.path))}"
        print(results_text(metrics))
        print(f"The run is in {run.path}. Open {run.path / REPORT} to see it and hear its mistakes.")
        if is_simulated:
            print(f"To try it on the simulated recordings: {command} {shlex.quote(data)}")
        else:
            print(f"To use it on other audio: {command} RECORDINGS")
