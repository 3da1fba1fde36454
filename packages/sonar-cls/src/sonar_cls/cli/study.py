"""`sonar-cls study`."""

from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.study import folder_name

from sonar_cls.wording import counted


def study(plan: str, data: str, *, out: str | None = None, set: dict[str, Any] | None = None) -> None:
    """Compare methods over seeds, and write a report. Repeat the command to resume, or to add a worker.

    Args:
        plan: A YAML file, or a shipped study: compare, paper-shared, paper-per-block or paper-lora-ssf.
        data: A corpus folder, a folder of class folders, or a CSV.
        out: The study's folder; by default runs/DATA-PLAN.
        set: Any option of train, for every method, as in --set.epochs 12 --set.split.folds 5.
    """
    from sonar_cls.study.running import run_study

    folder = out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}")
    outcome = run_study(plan, data, folder, overrides=set, progress=True)
    print(f"\n{outcome.summary}\n\nThe report is {outcome.page}, with its tables beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{counted(len(outcome.failures), 'run')} failed. Repeat the command to try again.")
