"""The tables and charts of a sonar study's report."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np
from petl_methods.experiment.files import RunFolder, differences
from petl_methods.experiment.reports import (
    Difference,
    Page,
    ReportTable,
    Section,
    drawing,
    loss_curves,
    mean_and_deviation,
    score_against_parameters,
)
from petl_methods.experiment.study import StudyPlan

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.class_scores import SCORE_TITLES, confusion
from sonar_cls.results.event_scores import EVENT_SCORE_TITLES
from sonar_cls.settings import FEATURE_NAMES, TOKEN, TrainSettings
from sonar_cls.study import published
from sonar_cls.study.detection import detection_sections
from sonar_cls.study.results import MethodResult, over_seeds
from sonar_cls.study.trials import Trial, is_method

_CLASSES_NUMBERED = 12
_SIMILARITY = "similarity.json"


def study_page(
    plan: StudyPlan,
    data: str,
    trials: list[Trial],
    results: list[MethodResult],
    failures: dict[Path, str],
    out: Path,
    tested: Mapping[str, Entry],
) -> tuple[Page, dict[str, str]]:
    """The page, and the texts that go beside it: runs.csv has every run's figures unrounded."""
    also = {"runs.csv": _runs(trials, out).as_csv()}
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
    if trials[0].settings.task == "detect":
        sections = [*detection_sections(results, plan.baseline, tested), *_sweeps(trials, results)]
        return Page(plan.title, facts, warnings, [*sections, *_curves(results), _costs(results)]), also
    similarity, kept = _similarity(results, out)
    names = [result.name for result in results]
    parameters = [round(fmean(each["trainable_parameters"] for each in result.metrics)) for result in results]
    accuracies = [(100 * over_seeds(result.per_segment, "accuracy")[0]).tolist() for result in results]
    sections = [
        _accuracy(results),
        _differences(results, plan.baseline),
        Section(
            "Accuracy against trainable parameters",
            "Mean and standard deviation over seeds.",
            picture=score_against_parameters(names, parameters, accuracies, "test accuracy (%)"),
        ),
        _other_scores(results),
        *_sweeps(trials, results),
        *_curves(results),
        similarity,
        _confusions(results),
        _costs(results),
    ]
    return Page(plan.title, facts, warnings, sections), also | kept


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(texts))


def _percent(values: Iterable[float]) -> str:
    return mean_and_deviation([100 * value for value in values])


def _parameters(result: MethodResult) -> str:
    """An automatic choice may differ from run to run."""
    counts = [each["trainable_parameters"] for each in result.metrics]
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _accuracy(results: list[MethodResult]) -> Section:
    columns = ["Method", "Parameters", "Validation", "Test", "95% interval", "Test per recording"]
    rows = [
        [
            result.name,
            _parameters(result),
            _percent(result.validation("accuracy")),
            _percent(over_seeds(result.per_segment, "accuracy")[0]),
            "{:.1f} to {:.1f}".format(*np.clip(np.multiply(result.accuracy_interval(), 100), 0, 100)),
            _percent(over_seeds(result.per_recording, "accuracy")[0]),
        ]
        for result in results
    ]
    text = (
        "Percent of segments, as the mean and standard deviation over seeds. Validation chose each run's epoch. "
        "Intervals resample whole vessels or recordings, and add the spread between seeds."
    )
    figures = [published.published_accuracy(result.trials[0].settings, result.metrics[0]) for result in results]
    if any(figures):
        columns.append("Published")
        rows = [[*row, f"{figure:.1f}" if figure else ""] for row, figure in zip(rows, figures, strict=True)]
        text += f" {published.CAPTION}"
    return Section("Accuracy", text, ReportTable(columns, rows, "accuracy"))


def _differences(results: list[MethodResult], baseline_name: str) -> Section:
    baseline = next(result for result in results if result.name == baseline_name)
    leader = max(results, key=lambda r: (fmean(r.validation("accuracy")), -fmean(r.validation("loss"))))
    references = [baseline] if leader is baseline else [baseline, leader]
    columns, rows = ["Method"], [[result.name] for result in results]
    for reference in references:
        columns += [f"Minus {reference.name}", f"Against {reference.name}"]
        for row, result in zip(rows, results, strict=True):
            row += ["", ""] if result is reference else _difference_cells(result.minus(reference))
    text = (
        f"{leader.name} is best on validation. Differences are in points of test accuracy, on the same resamples and "
        "seeds, with 95% intervals that are not corrected for the number of comparisons."
    )
    return Section("Which differences are real", text, ReportTable(columns, rows, "differences"))


def _difference_cells(difference: Difference | None) -> list[str]:
    if difference is None:
        return ["", "tested on other recordings"]
    value, low, high = (100 * number for number in (difference.value, difference.low, difference.high))
    return [f"{value:+z.1f} ({low:+.1f} to {high:+.1f})", difference.verdict]


def _other_scores(results: list[MethodResult]) -> Section:
    names = [name for name in SCORE_TITLES if name != "accuracy"]
    columns = ["Method", *(f"{level}: {SCORE_TITLES[name]}" for level in ("Segments", "Recordings") for name in names)]
    rows = [
        [
            r.name,
            *(_percent(over_seeds(level, name)[0]) for level in (r.per_segment, r.per_recording) for name in names),
        ]
        for r in results
    ]
    return Section(
        "Other test scores", "In percent. A lower calibration error is better.", ReportTable(columns, rows, "scores")
    )


def _sweeps(trials: list[Trial], results: list[MethodResult]) -> list[Section]:
    chosen = [trial for result in results for trial in result.trials]
    rows, score = [], "average_precision" if trials[0].settings.task == "detect" else "accuracy"
    for trial in trials:
        if trial.candidate.swept and all(run.is_finished for run in trial.runs.values()):
            scores = [run.metrics()["validation"] for run in trial.runs.values()]
            fold = f", fold {trial.settings.split.fold}" if trial.settings.split.folds else ""
            loss = mean_and_deviation([each["loss"] for each in scores], 3)
            accuracy = _percent(each[score] or 0 for each in scores)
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


def _similarity(results: list[MethodResult], out: Path) -> tuple[Section, dict[str, str]]:
    """The section, and the file that keeps its figures for the next time."""
    title = "Similarity to full fine-tuning"
    full = next((r for r in results if is_method(r.trials[0].settings, "full") and _reads_token(r)), None)
    if full is None:
        return Section(
            title, "Not measured: the study has no finished run of the method full with the token readout."
        ), {}
    others = [
        result
        for result in results
        if result is not full and _reads_token(result) and _input_of(result) == _input_of(full)
    ]
    if not others:
        return Section(title, "Not measured: no other method has the same backbone and features."), {}
    from sonar_cls.study.similarity import SEGMENTS, similarities

    runs = {result.name: result.runs[0] for result in (full, *others)}
    if (cosines := _stored_cosines(out / _SIMILARITY, runs)) is None:
        paths = [result.runs[0].path for result in others]
        cosines = similarities(full.runs[0].path, paths, full.trials[0].settings.hardware)
    stored = {"runs": [[name, run.identity()] for name, run in runs.items()], "cosines": cosines}
    with drawing(panel_inches=(9, 3.4)) as chart:
        (axes,) = chart.panels
        blocks = range(1, len(cosines[0]) + 1)
        lines = axes.plot(blocks, np.transpose(cosines), "o-", markersize=3)
        axes.set(xlabel="block", ylabel="cosine similarity", xticks=blocks)
        chart.figure.legend(lines, [result.name for result in others], loc="outside right upper")
    text = (
        f"Each block's MLP output against that of {full.name}, for the first seed, on up to {SEGMENTS} test segments."
    )
    if left_out := [result.name for result in results if result is not full and result not in others]:
        text += f" Left out for another backbone, readout or features: {', '.join(left_out)}."
    return Section(title, text, picture=chart.png), {_SIMILARITY: json.dumps(stored, indent=2) + "\n"}


def _stored_cosines(path: Path, runs: dict[str, RunFolder]) -> list[list[float]] | None:
    """None unless they are of these very runs."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if list(identities := dict(stored["runs"])) == list(runs) and not differences(identities, runs):
            return list(stored["cosines"])
    return None


def _reads_token(result: MethodResult) -> bool:
    return bool(result.metrics[0].get("readout", TOKEN) == TOKEN)


def _input_of(result: MethodResult) -> tuple[object, ...]:
    # An older run lacks the newer settings.
    config = asdict(TrainSettings()) | result.runs[0].config()
    return tuple(config[name] for name in ("backbone", "patch_stride", *FEATURE_NAMES))


def _confusions(results: list[MethodResult]) -> Section:
    classes = results[0].predictions[0].classes.tolist()
    side = 2.6 + 0.1 * min(len(classes), 20)
    with drawing(len(results), panel_inches=(side, side), shared=True) as chart:
        for axes, result in zip(chart.panels, results, strict=True):
            counts = np.sum([confusion(predictions) for predictions in result.predictions], axis=0)
            shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
            axes.imshow(shares, "Blues", vmin=0, vmax=100)
            axes.set_title(result.name)
            axes.set_xticks(range(len(classes)), classes, rotation=60, ha="right", fontsize=7)
            axes.set_yticks(range(len(classes)), classes, fontsize=7)
            for row, column in np.argwhere(counts) if len(classes) <= _CLASSES_NUMBERED else ():
                colour = "white" if shares[row, column] > 55 else "black"
                axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=7)
    text = (
        "Rows are true classes, in percent of their test segments over all seeds. The diagonal is each class's recall."
    )
    return Section("Confusion matrices", text, picture=chart.png)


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


def _runs(trials: list[Trial], out: Path) -> ReportTable:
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
                    | {
                        f"{part}_{name}": metrics[part][name]
                        for part in ("validation", "test")
                        for name in (EVENT_SCORE_TITLES if trial.settings.task == "detect" else SCORE_TITLES)
                    }
                    | {"split": metrics["split"]["description"], "folder": run.path.relative_to(out).as_posix()}
                )
    return ReportTable(list(rows[0]), [list(row.values()) for row in rows])
