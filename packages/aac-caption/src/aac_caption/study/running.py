"""A study: methods x domains x seeds from one YAML file, and its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audiofeat import UnreadableFilesError, WeightsError
from petl_methods import InputError
from petl_methods.experiment.reports import StudyOutcome
from petl_methods.experiment.study import find_plan, read_plan, run_jobs

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.metrics.scoring import metric_names
from aac_caption.study.page import study_page
from aac_caption.study.trials import PLAN_KEYS, domains_of, jobs_of, trials_of

SHIPPED = Path(__file__).with_name("plans")


def run_study(
    plan: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    other: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    adapt_overrides: Mapping[str, Any] | None = None,
    metrics: str = "fast",
    report_only: bool = False,
    progress: bool = False,
) -> StudyOutcome:
    """Compare captioners over seeds, and write a report. Repeat it to resume, or to add a worker.

    Each run has a process of its own, so a script that calls this needs `if __name__ == "__main__":`.

    Args:
        plan: A YAML file, or a shipped study: modules, depths, tokenizers, transfer, domains or mixing.
        data: The corpus that every method is tested on.
        out: The study's folder.
        other: The second corpus, for a plan that names OTHER: AudioCaps in transfer and mixing.
        overrides: Any setting of train, such as epochs or model.width, for every run from scratch.
        adapt_overrides: Any setting of adapt, for every run that continues another.
        metrics: The report's: names joined by commas, "fast" for those that need no tools, or "all".
        report_only: Train nothing, and report on the methods whose runs are all finished.
        progress: Show progress bars.
    """
    study = read_plan(find_plan(str(plan), SHIPPED), PLAN_KEYS)
    corpora = {"DATA": str(data), "OTHER": str(other) if other else None}
    trials = trials_of(study, Path(out), corpora, overrides or {}, adapt_overrides or {})
    # What the report needs is checked before hours of training.
    metric_names(metrics)
    test = read_corpus(data, audio=False).split("test")
    for domain in domains_of(study):
        load_domain(domain).inside(test)
    failures = {}
    if not report_only:
        failures = run_jobs(
            jobs_of(trials, study.seeds, progress),
            ["aac_caption.training.run", "aac_caption.training.adapting"],
            (UnreadableFilesError, WeightsError),
        )
    if not any(trial.is_finished and trial.data == str(data) for trial in trials):
        first = next((f" The first failure was {run}: {reason}" for run, reason in failures.items()), "")
        raise InputError(f"no method in {out} has finished.{first}")
    page = study_page(study, trials, str(data), test, metrics, failures)
    tables = [(section.title, section.table) for section in page.sections if section.table]
    summary = [f"{title}\n{table.as_text()}" for title, table in tables if str(table.file_stem).startswith("results")]
    return StudyOutcome(page.write(Path(out)), "\n\n".join([*page.warnings, *summary]), failures)
