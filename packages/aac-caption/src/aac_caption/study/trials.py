"""The runs that a study's plan stands for, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.settings import build_settings, flatten
from petl_methods.experiment.study import Candidate, Job, StudyPlan, folder_name

from aac_caption.corpora.domains import load_domain
from aac_caption.runs import as_config, run_folder
from aac_caption.settings import AdaptSettings, TrainSettings
from aac_caption.workflows.training import adapt, train

PLAN_KEYS = ("domains", "adaptation")


@dataclass(frozen=True)
class Trial:
    """One method at one point of its sweep, for one domain or, where `settings.domain` is None, for all.

    It has a run per seed. A method that others continue has only the first seed's.
    """

    method: str
    candidate: Candidate
    data: str
    settings: TrainSettings | AdaptSettings
    runs: dict[int, RunFolder]
    after: RunFolder | None

    @property
    def is_finished(self) -> bool:
        return all(run.is_finished for run in self.runs.values())

    def validation(self, score: str) -> list[float]:
        return [run.metrics()["validation"][score] for run in self.runs.values()]

    def validation_rank(self) -> float:
        """Higher is better: the mean of the score that picks checkpoints."""
        return fmean(self.validation(self.settings.select)) * (-1 if self.settings.select == "loss" else 1)

    def job(self, seed: int, progress: bool) -> Job:
        settings, run = replace(self.settings, seed=seed), self.runs[seed]
        paths: dict[str, str | Path] = {"run": self.after.path} if self.after else {}
        paths["data"] = self.data
        function: Any = adapt if self.after else train
        start = partial(function, *paths.values(), run.path, settings, progress=progress)
        after = (self.after,) if self.after else ()
        return Job(run, as_config(settings, **paths), start, after, as_config(type(settings)()))


def domains_of(plan: StudyPlan) -> list[str]:
    domains = plan.extra.get("domains") or []
    if not (isinstance(domains, list) and all(isinstance(domain, str) for domain in domains)):
        raise InputError("domains should be a list, such as [animals, vehicles].")
    if len({folder_name(load_domain(domain).name) for domain in domains}) < len(domains):
        raise InputError("two of the study's domains have the same name. Rename one.")
    return domains


def trials_of(
    plan: StudyPlan,
    out: Path,
    corpora: Mapping[str, str | None],
    overrides: Mapping[str, Any],
    adapt_overrides: Mapping[str, Any],
) -> list[Trial]:
    """Every setting is checked here, before anything trains. `corpora` are what DATA and OTHER stand for."""
    if not isinstance(adaptation := plan.extra.get("adaptation") or {}, dict):
        raise InputError("adaptation should hold `name: value` pairs.")
    given = plan.settings | flatten(overrides)
    machine = {key: value for key, value in given.items() if key == "audio" or key.startswith("hardware.")}
    layers = {
        False: (plan.settings, flatten(overrides)),
        True: (machine | flatten(adaptation), flatten(adapt_overrides)),
    }
    continued = [each.settings.get("after") for candidates in plan.methods.values() for each in candidates]
    domains = domains_of(plan)
    trials: list[Trial] = []
    for method, candidates in plan.methods.items():
        for candidate in candidates:
            under, over = layers["after" in candidate.settings]
            try:
                if method in continued and candidate.swept:
                    raise InputError("other methods continue it, so it cannot have a sweep.")
                seeds = plan.seeds[:1] if method in continued else plan.seeds
                values = under | candidate.settings | over
                trials += _trials(method, candidate, values, corpora, domains, seeds, out, trials)
            except InputError as error:
                raise InputError(f"{method}: {error}") from error
    return trials


def _trials(
    method: str,
    candidate: Candidate,
    values: dict[str, Any],
    corpora: Mapping[str, str | None],
    domains: Sequence[str],
    seeds: Sequence[int],
    out: Path,
    earlier: Sequence[Trial],
) -> list[Trial]:
    if "seed" in values or "domain" in values or {"select", "train_on", "data"} & candidate.swept.keys():
        raise InputError('list seeds under "seeds" and domains under "domains", and sweep no select, train_on or data.')
    after, data = values.pop("after", None), _corpus(values.pop("data", "DATA"), corpora)
    for key in ("mix", "vocabulary"):
        if isinstance(values.get(key), list):
            values[key] = [_corpus(name, corpora) for name in values[key]]
    if data != corpora["DATA"]:
        values["audio"] = None
    by_domain = values.get("train_on") in ("domain", "external") or values.get("token") == "domain"
    by_domain |= after is not None and values.get("train_on") != "all" and bool(domains)
    if by_domain and not domains:
        raise InputError('it needs a domain. List some under "domains".')
    trials = []
    for domain in domains if by_domain else [None]:
        settings: Any = build_settings(TrainSettings if after is None else AdaptSettings, values, {"domain": domain})
        base = None
        if after is not None:
            source = next((c for c in earlier if c.method == after and c.settings.domain in (None, domain)), None)
            if source is None:
                raise InputError(f'it continues "{after}", which must be listed above it, for the same domains.')
            (base,) = source.runs.values()
        folder = out / "runs" / candidate.folder / (folder_name(load_domain(domain).name) if domain else "")
        runs = {seed: run_folder(folder / f"seed-{seed}") for seed in seeds}
        trials.append(Trial(method, candidate, data, settings, runs, base))
    return trials


def _corpus(name: object, corpora: Mapping[str, str | None]) -> str:
    if (path := corpora.get(str(name), str(name))) is None:
        raise InputError(f"it needs a second corpus for {name}. Give one with `other`.")
    return path


def jobs_of(trials: Sequence[Trial], seeds: Sequence[int], progress: bool) -> list[Job]:
    """Seed by seed, so that a study cut short has something to say of every method."""
    return [trial.job(seed, progress) for seed in seeds for trial in trials if seed in trial.runs]


def chosen_trials(trials: Sequence[Trial], data: str, domain: str | None) -> list[Trial]:
    """Of each method that is tested on `data`, the finished candidate for this domain that is best on validation."""
    whole = [
        trial
        for trial in trials
        if trial.data == data and trial.settings.domain in (None, domain) and trial.is_finished
    ]
    methods = dict.fromkeys(trial.method for trial in whole)
    return [max((trial for trial in whole if trial.method == method), key=Trial.validation_rank) for method in methods]
