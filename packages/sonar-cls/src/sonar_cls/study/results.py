"""What a study knows of one method, from the runs that validation chose."""

import csv
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.reports import Difference

from sonar_cls.models.runs import PREDICTIONS
from sonar_cls.results.class_scores import score
from sonar_cls.results.estimates import Estimate, difference_over_seeds, interval_over_seeds, stacked
from sonar_cls.results.predictions import Predictions
from sonar_cls.study.trials import Variant


@dataclass(frozen=True)
class MethodResult:
    """`trials` has one item per fold. Under cross-validation, a seed's test predictions are pooled over the folds."""

    name: str
    trials: list[Variant]

    @cached_property
    def runs(self) -> list[RunFolder]:
        return [run for trial in self.trials for run in trial.runs.values()]

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return [run.metrics() for run in self.runs]

    @cached_property
    def predictions(self) -> list[Predictions]:
        """One per seed."""
        return [
            Predictions.pooled([Predictions.load(trial.runs[seed].path / PREDICTIONS) for trial in self.trials])
            for seed in self.trials[0].runs
        ]

    @cached_property
    def per_segment(self) -> list[dict[str, Estimate]]:
        return [score(predictions) for predictions in self.predictions]

    @cached_property
    def per_recording(self) -> list[dict[str, Estimate]]:
        return [score(predictions.per_recording()) for predictions in self.predictions]

    def validation(self, name: str) -> list[float]:
        """A validation score for each seed, averaged over folds."""
        return [
            fmean(trial.runs[seed].metrics()["validation"][name] for trial in self.trials)
            for seed in self.trials[0].runs
        ]

    def curves(self) -> list[list[dict[str, float]]]:
        """Of each run that was trained in epochs. A readout on frozen features has none."""
        paths = (run.path / "curves.csv" for run in self.runs)
        texts = [path.read_text(encoding="utf-8") for path in paths if path.is_file()]
        return [
            [{key: float(text) for key, text in row.items()} for row in csv.DictReader(text.splitlines())]
            for text in texts
        ]

    def accuracy_interval(self) -> tuple[float, float]:
        return interval_over_seeds([each["accuracy"] for each in self.per_segment])

    def minus(self, other: "MethodResult") -> Difference | None:
        """The difference in accuracy on the same resamples; None if the two were tested on different groups."""
        if not np.array_equal(np.unique(self.predictions[0].groups), np.unique(other.predictions[0].groups)):
            return None
        return difference_over_seeds(*([each["accuracy"] for each in side.per_segment] for side in (self, other)))


def over_seeds(scores: list[dict[str, Estimate]], name: str) -> tuple[np.ndarray, np.ndarray]:
    return stacked([each[name] for each in scores])
