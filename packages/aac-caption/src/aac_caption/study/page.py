"""A captioning study's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from petl_methods.experiment.reports import Difference, Page, ReportTable, Section, mean_and_deviation
from petl_methods.experiment.study import StudyPlan, folder_name

from aac_caption.corpora.domains import Domain, load_domain
from aac_caption.corpora.manifest import Manifest
from aac_caption.settings import trained_part
from aac_caption.study.results import Result, pooled_result, read_test_captions, result_of
from aac_caption.study.trials import Trial, chosen_trials, domains_of

_HEADLINES = {"spider": "SPIDEr", "cider_d": "CIDEr-D"}
_EXAMPLES = 12


def study_page(
    plan: StudyPlan, trials: Sequence[Trial], data: str, test: Manifest, metrics: str, failures: Mapping[Path, str]
) -> Page:
    """`test` is the test split of `data`."""
    warnings = [plan.note] if plan.note else []
    warnings += [f"{run} failed: {reason}" for run, reason in failures.items()]
    if unfinished := [_label(trial) for trial in trials if not trial.is_finished]:
        warnings.append(f"Left out, since not all of their runs have finished: {'; '.join(unfinished)}.")
    sections: list[Section] = []
    comparisons: list[_Comparison] = []
    domains: Sequence[str | None] = domains_of(plan) or (None,)
    for domain in domains:
        if chosen := chosen_trials(trials, data, domain):
            comparison = _Comparison(chosen, plan.baseline, test, load_domain(domain) if domain else None, metrics)
            sections += [comparison.results(), comparison.other_scores(), *comparison.examples()]
            warnings += [f"{name} is left out. {reason}" for name, reason in comparison.unavailable().items()]
            comparisons.append(comparison)
    sections = _pooled([each for each in comparisons if each.headline], plan.baseline) + sections
    finished = [trial for trial in trials if trial.is_finished]
    records = [run.metrics() for trial in finished for run in trial.runs.values()]
    configs = [next(iter(trial.runs.values())).config() for trial in finished if trial.after is None]
    facts = [
        f"Tested on {test.name}. Seeds: {', '.join(map(str, plan.seeds))}.",
        f"Encoder: {', '.join(dict.fromkeys(config['encoder']['name'] for config in configs))}.",
        f"Hardware: {'; '.join(dict.fromkeys(record['hardware'] for record in records))}.",
        *dict.fromkeys(note for record in records for note in record["notes"]),
    ]
    if len(plan.seeds) == 1:
        warnings.append("With one seed, the intervals cover the choice of test clips, and not the luck of training.")
    elif any(trial.after for trial in trials):
        warnings.append(
            "Each run that others continue was trained once, so the intervals do not cover the luck of its seed."
        )
    return Page(plan.title, facts, list(dict.fromkeys(warnings)), [*sections, _runs(finished)])


class _Comparison:
    """The chosen methods on a domain's test clips and on the rest, or without a domain on all of them."""

    def __init__(self, trials: list[Trial], baseline: str, test: Manifest, domain: Domain | None, metrics: str) -> None:
        self.trials, self.domain = trials, domain
        self.baseline = next((index for index, trial in enumerate(trials) if trial.method == baseline), 0)
        self.captions, tested = read_test_captions(trials, test)
        self.clips = domain.inside(tested) if domain else tested
        self.inside = [result_of(each, self.clips, f"{metrics},cider_d") for each in self.captions]
        ready = (name for name in _HEADLINES if all(name in result.resampled for result in self.inside))
        self.headline = next(ready, None)
        self.external = domain.external(tested) if domain else tested.where(lambda _: False)
        self.outside: list[Result] = []
        if self.headline and len(self.external) > 1:
            self.outside = [result_of(each, self.external, self.headline) for each in self.captions]

    def unavailable(self) -> dict[str, str]:
        return {name: reason for result in self.inside for name, reason in result.unavailable.items()}

    def _section(self, title: str, stem: str, text: str, columns: list[str], rows: list[list[str]]) -> Section:
        if self.domain:
            title, stem = f"{title}: {self.domain.name}", f"{stem}-{folder_name(self.domain.name)}"
        return Section(title, text, ReportTable(columns, rows, stem))

    def results(self) -> Section:
        metric, baseline = self.headline, self.trials[self.baseline].method
        if metric is None:
            return Section("Results", "A comparison needs at least two test clips.")
        columns = ["Method", "Trained parameters", _HEADLINES[metric], "95% interval", f"Minus {baseline}", "Verdict"]
        columns += ["Outside the domain", f"Outside, minus {baseline}"] if self.outside else []
        rows = []
        for index, (trial, result) in enumerate(zip(self.trials, self.inside, strict=True)):
            change = None if index == self.baseline else result.minus(self.inside[self.baseline], metric)
            row = [trial.method, f"{next(iter(trial.runs.values())).metrics()['trainable_parameters']:,}"]
            row += [_mean(result, metric), "{:.3f} to {:.3f}".format(*result.interval(metric))]
            row += [_difference(change), change.verdict] if change else ["", ""]
            if self.outside:
                forgetting = self.outside[index].minus(self.outside[self.baseline], metric)
                row += [_mean(self.outside[index], metric), _difference(forgetting) if change else ""]
            rows.append(row)
        outside = f" in the domain, and {len(self.external):,} outside it" if self.outside else ""
        text = (
            f"{len(self.clips):,} test clips{outside}. Means and standard deviations are over seeds. Differences are "
            "paired, on the same resamples of the clips, with 95% intervals that include the seeds' spread and are "
            "not corrected for the number of comparisons."
        )
        return self._section("Results", "results", text, columns, rows)

    def other_scores(self) -> Section:
        names = [name for name in self.inside[0].values if name not in self.unavailable()]
        pairs = zip(self.trials, self.inside, strict=True)
        rows = [[trial.method, *(_mean(result, name) for name in names)] for trial, result in pairs]
        return self._section("All scores", "scores", "On the same clips.", ["Method", *names], rows)

    def examples(self) -> list[Section]:
        others = [index for index in range(len(self.trials)) if index != self.baseline]
        # Only these validate on the same clips, the domain's.
        adapted = [index for index in others if trained_part(self.trials[index].settings) == "domain"]
        if not others:
            return []
        best = max(adapted or others, key=lambda index: fmean(self.trials[index].validation("cider_d")))
        shown = self.clips.clips[:: max(1, len(self.clips) // _EXAMPLES)][:_EXAMPLES]
        sides = (self.baseline, best)
        rows = [[clip.name, *(self.captions[side][0][clip.name] for side in sides), clip.captions[0]] for clip in shown]
        columns = ["Clip", *(self.trials[side].method for side in sides), "A reference"]
        text = "The baseline beside the method that is best on validation: first seed, evenly spaced test clips."
        return [self._section("Captions", "captions", text, columns, rows)]


def _pooled(comparisons: Sequence[_Comparison], baseline: str) -> list[Section]:
    """One domain's test clips are too few to resolve a small gain. Those of several may not be."""
    captions = [dict(zip((trial.method for trial in each.trials), each.captions, strict=True)) for each in comparisons]
    if len(captions) < 2 or not (methods := [name for name in captions[0] if all(name in each for each in captions)]):
        return []
    metric = "spider" if all(each.headline == "spider" for each in comparisons) else "cider_d"
    results = {
        name: pooled_result([(of[name], each.clips) for of, each in zip(captions, comparisons, strict=True)], metric)
        for name in methods
    }
    baseline = baseline if baseline in results else methods[0]
    rows = []
    for name, result in results.items():
        change = None if name == baseline else result.minus(results[baseline], metric)
        rows.append([name, _mean(result, metric), *([_difference(change), change.verdict] if change else ["", ""])])
    distinct = len({clip.name for each in comparisons for clip in each.clips})
    text = (
        f"The mean over the test clips of {len(comparisons)} domains, {distinct:,} different ones. Each is "
        "captioned by its domain's model, and scored within that domain. Differences are paired, with 95% intervals."
    )
    table = ReportTable(["Method", _HEADLINES[metric], f"Minus {baseline}", "Verdict"], rows, "results-pooled_domains")
    return [Section("Results: all domains pooled", text, table)]


def _runs(trials: Sequence[Trial]) -> Section:
    rows = []
    for trial in trials:
        records = [run.metrics() for run in trial.runs.values()]
        validation = (mean_and_deviation(trial.validation(score), 3) for score in ("cider_d", "loss"))
        costs = (mean_and_deviation([each[name] for each in records]) for name in ("best_epoch", "training_seconds"))
        sizes = (f"{records[0]['clips'][part]:,}" for part in ("train", "validation"))
        rows.append([_label(trial), str(len(records)), *sizes, *validation, *costs])
    columns = ["Method", "Runs", "Training clips", "Validation clips", "Validation CIDEr-D", "Validation loss"]
    text = "Of a sweep, the tables above show the setting that is best here. Seconds are wall-clock, with validation."
    return Section("Training and validation", text, ReportTable([*columns, "Best epoch", "Seconds"], rows, "runs"))


def _label(trial: Trial) -> str:
    details = [load_domain(trial.settings.domain).name if trial.settings.domain else "", str(trial.candidate)]
    return trial.method + (f" ({', '.join(filter(None, details))})" if any(details) else "")


def _mean(result: Result, metric: str) -> str:
    values = result.values[metric]
    return mean_and_deviation(values.tolist(), 3 if values.dtype.kind == "f" else 0)


def _difference(change: Difference) -> str:
    return f"{change.value:+z.3f} ({change.low:+.3f} to {change.high:+.3f})"
