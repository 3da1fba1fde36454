"""What `sonar-cls evaluate` and `sonar-cls study` print."""

from json import dumps
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.reports import StudyOutcome
from petl_methods.experiment.study import folder_name

from sonar_cls.cli.terminal import results_text
from sonar_cls.results.tables import Metrics
from sonar_cls.wording import counted
from sonar_cls.workflows.tasks import TASKS


def show_scores(metrics: Metrics, out: str | None, json: bool = False) -> None:
    """The tables.

    Args:
        metrics: The scores.
        out: Where each answer was written.
        json: Print the scores as JSON.
    """
    step = "To list each mistake, add --out FOLDER."
    if out:
        step = f"To see each mistake, open {Path(out, TASKS[metrics['task']].answers)}."
    print(dumps(metrics, indent=2) if json else f"{results_text(metrics)}\n\n{step}")


def study_name(plan: str, data: str) -> str:
    """By default runs/DATA-PLAN."""
    return str(Path("runs") / folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}"))


def show_study(outcome: StudyOutcome) -> None:
    print(f"{outcome.summary}\n\nOpen {outcome.page} to see which differences are real. Its tables are beside it.")
    if outcome.failures:
        raise InputError(f"{counted(len(outcome.failures), 'run')} failed. Repeat the command to try again.")
