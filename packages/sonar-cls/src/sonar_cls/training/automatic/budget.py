"""The budget of a search, and what it has tried."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from sonar_cls.settings import TrainSettings
from sonar_cls.training.automatic.describing import described

logger = logging.getLogger(__name__)

# The budget is counted in operations and not by the clock, so that the same data always gets the same choice.
OPERATIONS_PER_MINUTE = {"cpu": 60 * 100e9, "cuda": 60 * 20e12}


@dataclass(frozen=True)
class Trial:
    """A candidate and how it fared on segments that it had not learnt from.

    Attributes:
        settings: Those of the run that it would be.
        losses: (segments,) whose mean is its loss.
        score: Its accuracy.
        operations: What it costs per segment.
        speed: How many times as fast as it was recorded its first backbone hears the sound.
    """

    settings: TrainSettings
    losses: Tensor
    score: float
    operations: float
    speed: float = 1.0

    @property
    def loss(self) -> float:
        return self.losses.mean().item()

    def __str__(self) -> str:
        return described(self.settings, self.speed)


def lead(better: Trial, other: Trial, units: np.ndarray) -> float:
    """By how many standard errors the first one's loss is lower, with the segments of a unit taken together."""
    sums = np.bincount(units, (other.losses - better.losses).double().numpy())
    error = sums.std(ddof=1) * math.sqrt(len(sums)) if len(sums) > 1 else math.inf
    return float(sums.sum() / max(error, 1e-12))


@dataclass
class Budget:
    """`left` is in operations. `skipped` has a sentence for each thing that was not tried."""

    left: float
    per_minute: float
    rows: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def affords(self, operations: float, what: str) -> bool:
        if operations > self.left:
            minutes = math.ceil(10 * (operations - max(self.left, 0)) / self.per_minute) / 10
            self.skipped.append(f"{what} would take {minutes:,.1f} minutes more than budget_minutes allows")
        return operations <= self.left

    def record(self, trial: Trial, judged_by: str) -> Trial:
        logger.info("  %5.1f%% right, loss %.3f: %s", 100 * trial.score, trial.loss, trial)
        names = ("method", "backbone", "sample_rate", "readout", "level", "penalty", "learning_rate")
        self.rows.append(
            {"model": str(trial), "score": trial.score, "loss": trial.loss, "operations": trial.operations}
            | {"judged_by": judged_by}
            | {name: getattr(trial.settings, name) for name in names}
        )
        return trial
