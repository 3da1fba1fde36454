"""What each training step sees, as a function of the seed and its position alone.

Nothing here has state, so a resumed run, or one on more devices, takes the same steps.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Recipe:
    """How to optimise, and which epoch to keep.

    Args:
        epochs: At most this many.
        batch_size: Items per optimiser step, over all devices and accumulated pieces.
        learning_rate: AdamW's peak rate.
        weight_decay: AdamW's decay.
        decay_vectors: Whether biases and norms decay too, as in plain AdamW.
        schedule: The rate after warm-up.
        warmup: The share of all steps over which the rate rises.
        clip_norm: The largest gradient norm.
        select: The validation score whose best epoch is kept; ties go to the lower loss. Only `loss` is minimised.
        stop_on: The validation score that early stopping watches.
        patience: Stop after this many validations without a better `stop_on`.
        validate_every: Steps between validations; by default, one epoch. The last step is always validated.
        seed: Orders the items and seeds every step.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.01
    decay_vectors: bool = True
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = 0.0
    clip_norm: float | None = None
    select: str = "loss"
    stop_on: str = "loss"
    patience: int | None = None
    validate_every: int | None = None
    seed: int = 0

    def steps_per_epoch(self, items: int) -> int:
        return math.ceil(items / self.batch_size)

    def _rate_at(self, step: int, items: int) -> float:
        total = self.epochs * self.steps_per_epoch(items)
        warmup = round(self.warmup * total)
        if step < warmup:
            return self.learning_rate * (step + 1) / warmup
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2

    def _batches(self, epoch: int, items: int) -> list[np.ndarray]:
        order = np.random.default_rng([self.seed, epoch]).permutation(items)
        return [order[start : start + self.batch_size] for start in range(0, items, self.batch_size)]

    def _seed_of(self, step: int, piece: int) -> int:
        return int(np.random.SeedSequence([self.seed, step, piece]).generate_state(1)[0])
