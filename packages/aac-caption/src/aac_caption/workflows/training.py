"""The two ways in which a run starts: as a new captioner, or from one that exists."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from petl_methods import InputError

from aac_caption.runs import Request, name_of, opened, run_folder
from aac_caption.settings import AdaptSettings, TrainSettings

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger


def train(
    data: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
    logger: "Literal['tensorboard'] | Logger | None" = None,
    callbacks: "Sequence[Callback]" = (),
) -> dict[str, Any]:
    """Train a captioner, test its best checkpoint, and save the run.

    Args:
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The run folder. An unfinished run there is resumed.
        settings: How to train.
        test: False leaves the test split unseen, for tuning settings.
        overwrite: Replace the run that is there, and the tunings inside it.
        progress: Show progress bars.
        logger: "tensorboard" logs the curves in the run's logs folder. In Python, any of Lightning's loggers will do.
        callbacks: Lightning's or your own.

    Returns:
        The contents of the run's metrics.json.
    """
    request = Request.checked(out, settings or TrainSettings(), {"data": data}, overwrite, progress)
    from aac_caption.training.run import complete
    from aac_caption.training.starts import new_task

    return complete(request, *new_task(data, request.settings, request.progress), test, logger, callbacks)


def adapt(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    settings: AdaptSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
    logger: "Literal['tensorboard'] | Logger | None" = None,
    callbacks: "Sequence[Callback]" = (),
) -> dict[str, Any]:
    """Continue a run on a domain or another corpus, and score it before and after.

    Args:
        run: The folder of a finished run, a Whisper captioner's hub name or folder, or "pretrained" for the default
            one. It stays as it is.
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        out: The new run's folder.
        settings: How to adapt. "full" and "freeze" write a whole model. Other methods write only their own weights.
        test: False leaves the test split unseen, for tuning settings.
        overwrite: Replace the run that is in that folder.
        progress: Show progress bars.
        logger: "tensorboard" logs the curves in the run's logs folder. In Python, any of Lightning's loggers will do.
        callbacks: Lightning's or your own.

    Returns:
        The contents of the new run's metrics.json, whose `before` has the test scores of `run` itself.
    """
    base = opened(run)
    if base.path.resolve().is_relative_to(run_folder(out).path.resolve()):
        raise InputError(f"{out} would replace the run that is being adapted. Choose another `out`.")
    request = Request.checked(
        out, settings or AdaptSettings(), {"run": name_of(base), "data": data}, overwrite, progress
    )
    from aac_caption.training.adapting import adapting_task
    from aac_caption.training.run import complete

    return complete(request, *adapting_task(base, data, request.settings, request.progress), test, logger, callbacks)
