"""A study: methods x seeds from one YAML file, and its report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from audiofeat import UnreadableFilesError, WeightsError
from petl_methods import InputError
from petl_methods.experiment.reports import StudyOutcome
from petl_methods.experiment.study import find_plan, read_plan, run_jobs

from sonar_cls.study.trials import chosen_trials, jobs_of, trials_of
from sonar_cls.wording import counted
from sonar_cls.workflows.tasks import TASKS

# Training imports these only when it needs them, which would be once for every run.
_SLOW_IMPORTS = (
    "sonar_cls.workflows.training",
    "sonar_cls.training.preparation",
    "sonar_cls.pages.report",
    "lightning.pytorch",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
)
SHIPPED = Path(__file__).with_name("plans")


def run_study(
    plan: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> StudyOutcome:
    """Compare methods over seeds, and write a report. Repeat it to resume, or to add a worker.

    Each run has a process of its own, so a script that calls this needs `if __name__ == "__main__":`.

    Args:
        plan: A YAML file, or a shipped study: compare, shift, paper-shared, paper-per-block or paper-lora-ssf.
        data: A corpus folder, a folder of class folders, or a CSV.
        out: The study's folder.
        overrides: Settings for every method, over those of the plan, such as {"epochs": 12, "split.folds": 5}.
        progress: Show progress bars.
    """
    study = read_plan(find_plan(str(plan), SHIPPED))
    trials = trials_of(study, Path(out), overrides or {})
    # Bad data would fail every run alike, and changed data would mix splits in one table.
    task = TASKS[trials[0].settings.task]
    manifest = task.read(data, trials[0].settings)
    splits = {fold: task.divide(manifest, fold)[1] for fold in dict.fromkeys(trial.settings.split for trial in trials)}
    if any("test" not in split.parts for split in splits.values()):
        raise InputError(f"{data} has too few recordings to set some aside, and a study needs a test. Set split.folds.")
    for trial in trials:
        for run in trial.runs.values():
            if run.is_finished and run.metrics()["split"]["fingerprint"] != splits[trial.settings.split].fingerprint:
                raise InputError(f"{run.path} was trained on other files or another split. Choose another `out`.")
    failures = run_jobs(
        jobs_of(trials, study.seeds, str(data), progress),
        _SLOW_IMPORTS,
        (UnreadableFilesError, WeightsError),
    )
    # Slow to import, which a mistyped plan should not wait for.
    from sonar_cls.study.page import study_page
    from sonar_cls.study.results import MethodResult

    results = [MethodResult(name, chosen) for name in study.methods if (chosen := chosen_trials(trials, name))]
    if not results:
        folder, reason = next(iter(failures.items()))
        raise InputError(f"no method finished. The first failure was {folder}: {reason}")
    if study.baseline not in (result.name for result in results):
        study = replace(study, baseline=results[0].name)

    tested = {
        group: entry
        for split in splits.values()
        for entry, group, part in zip(manifest.entries, split.groups, split.parts, strict=True)
        if part == "test"
    }
    page, also = study_page(study, str(data), trials, results, failures, Path(out), tested)
    assert page.sections[0].table is not None
    leader = max(results, key=lambda result: fmean(trial.validation_rank()[0] for trial in result.trials))
    opening = f"Of {counted(len(results), 'method')}, {leader.name} did best in validation."
    summary = "\n".join([opening, *page.facts, *page.warnings, "", page.sections[0].table.as_text()])
    return StudyOutcome(page.write(Path(out), also), summary, failures)
