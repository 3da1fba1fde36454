"""The tables and charts of a sonar study's report."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean

from petl_methods.experiment.reports import (
    Page,
    ReportTable,
    Section,
    loss_curves,
    mean_and_deviation,
)
from petl_methods.experiment.study import StudyPlan

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.class_scores import SCORE_TITLES
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES
from sonar_cls.study.classifiers import classifier_sections
from sonar_cls.study.detection import detection_sections
from sonar_cls.study.results import MethodResult
from sonar_cls.study.trials import Variant

# By task: the sections that compare test scores, the score that judges sweeps, and the titles of all its scores.
COMPARISONS = {
    "classify": (classifier_sections, "accuracy", SCORE_TITLES),
    "detect": (detection_sections, "average_precision", EVENT_SCORE_TITLES),
}


def study_page(
    plan: StudyPlan,
    data: str,
    trials: list[Variant],
    results: list[MethodResult],
    failures: dict[Path, str],
    out: Path,
    tested: Mapping[str, Entry],
) -> tuple[Page, dict[str, str]]:
    """The page, and the texts that go beside it: runs.csv has every run's figures unrounded."""
    compare, score, titles = COMPARISONS[trials[0].settings.task]
    metrics = [each for result in results for each in result.metrics]
    splits = list(dict.fromkeys(each["split"]["description"] for each in metrics))
    facts = [
        f"Data: {Path(data).name}{' (synthetic)' if metrics[0]['synthetic'] else ''}. "
        f"Backbone: {_distinct(each['backbone'] for each in metrics)}. Seeds: {_distinct(map(str, plan.seeds))}.",
        *splits,
        *(["Each fold is tested once, and the folds' predictions are pooled."] if len(splits) > 1 else []),
        *([plan.note] if plan.note else []),
    ]
    # A fold's own test part is small, but the pooled one is not.
    kinds = ("notes", "leaks") if len(splits) > 1 else ("notes", "leaks", "caveats")
    warnings = list(dict.fromkeys(note for each in metrics for kind in kinds for note in each.get(kind, ())))
    warnings += [f"The run {run.relative_to(out)} failed: {reason}" for run, reason in failures.items()]
    finished = {result.name for result in results}
    warnings += [
        f"{name} is left out, since not all of its runs finished." for name in plan.methods if name not in finished
    ]
    if len(plan.seeds) == 1:
        warnings.append("With one seed, the intervals leave out how much training itself varies.")
    sections, kept = compare(results, plan.baseline, tested, out)
    sections += [*_sweeps(trials, results, score), *_curves(results), _costs(results)]
    return Page(plan.title, facts, warnings, sections), {"runs.csv": _runs(trials, out, titles).as_csv()} | kept


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(texts))


def _sweeps(trials: list[Variant], results: list[MethodResult], score: str) -> list[Section]:
    chosen = [trial for result in results for trial in result.trials]
    rows = []
    for trial in trials:
        if trial.candidate.swept and all(run.is_finished for run in trial.runs.values()):
            scores = [run.metrics()["validation"] for run in trial.runs.values()]
            fold = f", fold {trial.settings.split.fold}" if trial.settings.split.folds else ""
            loss = mean_and_deviation([each["loss"] for each in scores], 3)
            accuracy = mean_and_deviation([100 * (each[score] or 0) for each in scores])
            rows.append([trial.method, f"{trial.candidate}{fold}", accuracy, loss, "chosen" if trial in chosen else ""])
    table = ReportTable(
        ["Method", "Setting", f"Validation {score.replace('_', ' ')}", "Validation loss", "Choice"], rows, "sweeps"
    )
    return [Section("Sweeps", "Chosen on validation alone.", table)] if rows else []


def _curves(results: list[MethodResult]) -> list[Section]:
    curves = {result.name: of_runs for result in results if (of_runs := result.curves())}
    text = "A line per run."
    if without := [result.name for result in results if result.name not in curves]:
        text += f" Not trained in epochs: {', '.join(without)}."
    return [Section("Loss curves", text, picture=loss_curves(curves))] if curves else []


def _costs(results: list[MethodResult]) -> Section:
    rows = []
    for result in results:
        peaks = [each.get("peak_memory_bytes", 0) for each in result.metrics]
        in_epochs = ["", "", ""]
        if trained := [each for each in result.metrics if each.get("best_epoch") is not None and each.get("epochs")]:
            in_epochs = [
                mean_and_deviation([each["best_epoch"] for each in trained]),
                f"{fmean(each['epochs'] for each in trained):.1f}",
                mean_and_deviation([each["training_seconds"] / each["epochs"] for each in trained]),
            ]
        rows.append(
            [
                result.name,
                *in_epochs,
                mean_and_deviation([each["training_seconds"] for each in result.metrics]),
                f"{max(peaks) / 2**30:.2f}" if all(peaks) else "not measured",
                _distinct(each["hardware"] for each in result.metrics),
            ]
        )
    columns = ["Method", "Best epoch", "Epochs", "Seconds per epoch", "Seconds", "Peak memory (GiB)", "Hardware"]
    text = "Wall-clock time, validation included. Memory is the GPU's, or on a CPU the whole process's."
    return Section("Time and memory", text, ReportTable(columns, rows, "costs"))


def _runs(trials: list[Variant], out: Path, scores: Iterable[str]) -> ReportTable:
    rows = []
    for trial in trials:
        for seed, run in trial.runs.items():
            if run.is_finished:
                metrics = run.metrics()
                rows.append(
                    {
                        "method": trial.method,
                        "swept": str(trial.candidate),
                        "fold": trial.settings.split.fold,
                        "seed": seed,
                    }
                    | {name: metrics.get(name) for name in ("trainable_parameters", "best_epoch", "training_seconds")}
                    | {f"{part}_{name}": metrics[part][name] for part in ("validation", "test") for name in scores}
                    | {"split": metrics["split"]["description"], "folder": run.path.relative_to(out).as_posix()}
                )
    return ReportTable(list(rows[0]), [list(row.values()) for row in rows])
