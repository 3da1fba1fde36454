"""The commands that make a run."""

from pathlib import Path
from typing import Any, Literal

from petl_methods.experiment.files import is_first_process
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.study import folder_name

from aac_caption.corpora.domains import load_domain
from aac_caption.metrics.scoring import metric_names
from aac_caption.runs import TUNINGS, run_folder, settings_for, tuned_run
from aac_caption.settings import AdaptSettings, TrainSettings


def train(
    data: str,
    *,
    out: str | None = None,
    test: bool = True,
    overwrite: bool = False,
    logger: Literal["tensorboard"] | None = None,
    settings: TrainSettings,
) -> None:
    """Train a captioner, test its best checkpoint, and save the run.

    Args:
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The run folder; by default runs/DATA-seedN. An unfinished run there is resumed.
        test: False leaves the test split unseen, for tuning settings. evaluate scores it later.
        overwrite: Replace the run that is there, and the tunings inside it.
        logger: Also log the curves for TensorBoard, in the run's logs folder.
    """
    metric_names(settings.metrics)
    folder = run_folder(out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-seed{settings.seed}"))
    folder.check_free(settings_for(folder, settings, {"data": data}, overwrite)[1], overwrite)
    from aac_caption.training import train_and_adapt

    _report(
        train_and_adapt.train(
            data, folder.path, settings, test=test, overwrite=overwrite, progress=True, logger=logger
        ),
        folder.path,
        settings.hardware,
    )


def adapt(
    run: str,
    data: str,
    *,
    out: str | None = None,
    test: bool = True,
    overwrite: bool = False,
    logger: Literal["tensorboard"] | None = None,
    settings: AdaptSettings,
) -> None:
    """Continue a run on a domain or another corpus, and score it before and after.

    Args:
        run: The folder of a finished run. It stays as it is.
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The new run's folder; by default RUN/tunings/NAME, after the domain or else the corpus.
        test: False leaves the test split unseen, for tuning settings. evaluate scores it later.
        overwrite: Replace the run that is in that folder.
        logger: Also log the curves for TensorBoard, in the run's logs folder.
    """
    metric_names(settings.metrics)
    name = load_domain(settings.domain).name if settings.domain else Path(data).resolve().stem
    folder = run_folder(out or tuned_run(run, None) / TUNINGS / folder_name(name))
    from aac_caption.training import train_and_adapt

    _report(
        train_and_adapt.adapt(
            run, data, folder.path, settings, test=test, overwrite=overwrite, progress=True, logger=logger
        ),
        folder.path,
        settings.hardware,
    )


def _report(metrics: dict[str, Any], folder: Path, hardware: Hardware) -> None:
    from aac_caption.training.listening import PAGE
    from aac_caption.training.terminal import results_text

    if is_first_process(hardware):
        print(f"{results_text(metrics)}\nThe run is in {folder}. Open its {PAGE} to hear the clips.")
