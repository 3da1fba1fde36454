"""The runs that a study's plan stands for, and the choice among them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import petl_methods as petl
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.study import Candidate, Job, StudyPlan

from sonar_cls.models.runs import as_asked, run_folder, stored_settings
from sonar_cls.settings import AUTO, DATA_NAMES, TrainSettings
from sonar_cls.workflows.training import train


@dataclass(frozen=True)
class Variant:
    """One method at one point of its sweep, on one fold: a run per seed."""

    method: str
    candidate: Candidate
    settings: TrainSettings
    runs: dict[int, RunFolder]

    def validation_rank(self) -> tuple[float, float]:
        """Higher is better: the mean of the score that picks epochs, and then of the loss."""
        scores = [run.metrics()["validation"] for run in self.runs.values()]
        loss = fmean(each["loss"] for each in scores)
        select = stored_settings(next(iter(self.runs.values()))).select
        return -loss if select == "loss" else fmean(each[select] or 0 for each in scores), -loss


def trials_of(plan: StudyPlan, out: Path, overrides: Mapping[str, Any]) -> list[Variant]:
    """Every setting is checked here, before anything trains."""
    trials = []
    for method, candidates in plan.methods.items():
        for candidate in candidates:
            try:
                settings = build_settings(TrainSettings, plan.settings, candidate.settings, overrides)
                if settings.method != AUTO:
                    petl.parse(settings.method)
            except InputError as error:
                raise InputError(f"{method}: {error}") from error
            if "seed" in plan.settings | candidate.settings | dict(overrides) or "select" in candidate.swept:
                raise InputError(
                    f'{method}: list seeds under "seeds", and do not sweep "select", which judges a sweep.'
                )
            for fold in range(settings.split.folds or 1):
                folder = out / "runs" / candidate.folder / (f"fold-{fold}" if settings.split.folds else "")
                runs = {seed: run_folder(folder / f"seed-{seed}") for seed in plan.seeds}
                trials.append(
                    Variant(method, candidate, replace(settings, split=replace(settings.split, fold=fold)), runs)
                )
    reads = [[replace(t.settings.split, fold=0), *(getattr(t.settings, name) for name in DATA_NAMES)] for t in trials]
    if any(each != reads[0] for each in reads):
        names = ", ".join(("split", *DATA_NAMES))
        raise InputError(f'methods can be compared only on one split. Move these under "settings": {names}.')
    return trials


def is_method(settings: TrainSettings, method: str) -> bool:
    """Whether the settings ask for this tuning method, however it is spelt."""
    return settings.method != AUTO and petl.parse(settings.method) == petl.parse(method)


def jobs_of(trials: list[Variant], seeds: tuple[int, ...], data: str, progress: bool) -> list[Job]:
    """Seed by seed, so that a study cut short has something to say of every method."""
    jobs = []
    for seed in seeds:
        for trial in trials:
            settings, run = replace(trial.settings, seed=seed), trial.runs[seed]
            job = partial(train, data, run.path, settings, progress=progress)
            jobs.append(Job(run, as_asked(run, data, settings), job, defaults=asdict(TrainSettings())))
    return jobs


def chosen_trials(trials: list[Variant], method: str) -> list[Variant]:
    """A method's best candidate for each fold; empty unless every fold has one with all its seeds finished.

    Each fold chooses for itself, since its validation recordings are another fold's test recordings.
    """
    own = [trial for trial in trials if trial.method == method]
    chosen = []
    for fold in sorted({trial.settings.split.fold for trial in own}):
        whole = [c for c in own if c.settings.split.fold == fold and all(run.is_finished for run in c.runs.values())]
        if not whole:
            return []
        chosen.append(max(whole, key=Variant.validation_rank))
    return chosen
