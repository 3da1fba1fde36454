"""What `sonar-cls train` takes by default, and what it prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods.experiment.commands import Command, quoted
from petl_methods.experiment.study import folder_name

from sonar_cls.cli.terminal import results_text
from sonar_cls.models.runs import REPORT
from sonar_cls.paths import Paths, paths_of
from sonar_cls.settings import TrainSettings
from sonar_cls.workflows.tasks import TASKS


def simulated(settings: TrainSettings) -> str:
    """Without it, vessels or calls are simulated."""
    task = TASKS[settings.task]
    return str(task.simulate(audiofeat.cache_folder() / f"synthetic-{task.simulated}"))


def run_name(data: Paths, settings: TrainSettings) -> str:
    """By default runs/DATA-METHOD-seedN."""
    fold = f"-fold{settings.split.fold}" if settings.split.folds else ""
    name = f"{paths_of(data)[0].resolve().stem}-{settings.method}{fold}-seed{settings.seed}"
    return str(Path("runs") / folder_name(name))


def show(metrics: Mapping[str, Any], data: Paths, out: str) -> None:
    print(results_text({**metrics, "notes": [], "leaks": []}))  # Those were said before the work began.
    print(f"\nThe run is in {out}. Open {Path(out, REPORT)} to see it and hear its mistakes.")
    command = f"sonar-cls {TASKS[metrics['task']].command} {quoted(out)}"
    if metrics["synthetic"]:
        print(f"To try it on the simulated recordings: {command} {quoted(paths_of(data)[0])}")
    else:
        print(f"To use it on other audio: {command} RECORDINGS")


_MAIN = ("out", "task", "method", "backbone", "subfolders", "group_by", "annotations", "all_heard", "overwrite")
train = Command("sonar_cls:train", show, main=_MAIN, defaults={"data": simulated, "out": run_name})
