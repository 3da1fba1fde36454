"""The part of a study's report that compares classifiers."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
from petl_methods.experiment.files import RunFolder, differences
from petl_methods.experiment.reports import (
    Difference,
    ReportTable,
    Section,
    drawing,
    mean_and_deviation,
    score_against_parameters,
)

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.models.runs import stored_settings
from sonar_cls.results.class_scores import SCORE_TITLES, confusion
from sonar_cls.settings import FEATURE_NAMES, is_pooled
from sonar_cls.study import published
from sonar_cls.study.results import MethodResult, over_seeds
from sonar_cls.study.trials import is_method

_CLASSES_NUMBERED = 12
_SIMILARITY = "similarity.json"


def classifier_sections(
    results: list[MethodResult], baseline: str, tested: Mapping[str, Entry], out: Path
) -> tuple[list[Section], dict[str, str]]:
    """The sections, and the texts of the files that go beside the report."""
    similarity, kept = _similarity(results, out)
    names = [result.name for result in results]
    parameters = [round(fmean(each["trainable_parameters"] for each in result.metrics)) for result in results]
    accuracies = [(100 * over_seeds(result.per_segment, "accuracy")[0]).tolist() for result in results]
    by_size = Section(
        "Accuracy against trainable parameters",
        "Mean and standard deviation over seeds.",
        picture=score_against_parameters(names, parameters, accuracies, "test accuracy (%)"),
    )
    scores = [_accuracy(results), _differences(results, baseline), by_size, _other_scores(results)]
    return [*scores, similarity, _confusions(results)], kept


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
    figures = [published.published_accuracy(stored_settings(result.runs[0]), result.metrics[0]) for result in results]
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


def _similarity(results: list[MethodResult], out: Path) -> tuple[Section, dict[str, str]]:
    """The section, and the file that keeps its figures for the next time."""
    title = "Similarity to full fine-tuning"
    full = next((r for r in results if is_method(r.trials[0].settings, "full")), None)
    if full is None:
        return Section(title, "Not measured: the study has no finished run of the method full."), {}
    others = [result for result in results if result is not full and _input_of(result) == _input_of(full)]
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


def _input_of(result: MethodResult) -> tuple[object, ...]:
    settings = stored_settings(result.runs[0])
    return is_pooled(settings), *(getattr(settings, name) for name in ("backbone", "patch_stride", *FEATURE_NAMES))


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
