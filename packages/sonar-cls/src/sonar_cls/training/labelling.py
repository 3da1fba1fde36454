"""Classifying as the shared training loop sees it: batches, a loss and validation."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from petl_methods.experiment.training import Placement, map_batches
from torch import Tensor

from sonar_cls.models.augment import mixed
from sonar_cls.models.networks import Network, is_frozen
from sonar_cls.settings import TrainSettings
from sonar_cls.training.losses import accuracies, balancing_weights, losses
from sonar_cls.training.segments import Segments

_RESIDENT_SHARE = 0.25
_COPY_ROWS = 1024


class Inputs(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> Tensor: ...


class Labelling:
    """Trains on `rows["train"]` and validates on `rows["validation"]`.

    `inputs` holds each segment's input to the network or, if the network is frozen, to its head.
    """

    def __init__(
        self, model: Network, inputs: Inputs, segments: Segments, rows: dict[str, np.ndarray], settings: TrainSettings
    ) -> None:
        self.model, self.inputs, self.segments, self.rows = model, inputs, segments, rows
        self.training_rows = rows["train"]
        self.items = len(self.training_rows)
        self.placement = Placement.of(settings.hardware)
        self.mixup = settings.augment.mixup
        # Independent of the number of devices, so that every segment meets the same batch however the run is spread.
        self.evaluation_batch = max(1, int(settings.batch_size) // settings.hardware.accumulate)
        balanced = balancing_weights(segments.targets[self.training_rows])
        self.class_weights = balanced if settings.class_weights else torch.ones_like(balanced)
        self._weights = (segments.targets @ self.class_weights).double().numpy()
        self.is_frozen = is_frozen(settings)
        self.forward: Callable[[Tensor], Tensor] = model.head if self.is_frozen else model

    @cached_property
    def _resident(self) -> Tensor | None:
        """Every segment's input on the GPU, if that is small enough."""
        count, device, one = len(self.segments), self.placement.device, self.inputs[np.arange(1)]
        if device.type != "cuda" or count * one.nbytes > _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            return None
        resident = torch.empty(count, *one.shape[1:], device=device)
        for start in range(0, count, _COPY_ROWS):
            resident[start : start + _COPY_ROWS] = self.inputs[np.arange(start, min(count, start + _COPY_ROWS))]
        return resident

    def _inputs(self, rows: np.ndarray) -> Tensor:
        if self._resident is None:
            return self.inputs[rows]
        return self._resident[torch.from_numpy(rows).pin_memory().to(self._resident.device, non_blocking=True)]

    def weight(self, indices: np.ndarray) -> float:
        return float(self._weights[self.training_rows[indices]].sum())

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        rows = self.training_rows[indices]
        shares = [torch.distributions.Beta(self.mixup, self.mixup).sample((len(rows),))] if self.mixup else []
        return self.class_weights, self._inputs(rows), self.segments.targets[rows], *shares

    def loss(self, *batch: Tensor) -> Tensor:
        inputs, targets = mixed(*batch[1:]) if self.mixup else batch[1:]
        return losses(self.forward(inputs).float(), targets, batch[0]).sum()

    def logits(self, part: str) -> Tensor:
        """(segments of the part, classes), the same on every process."""
        return self.through(self.rows[part], self.model.head)

    def through(self, rows: np.ndarray, head: Callable[[Tensor], Tensor]) -> Tensor:
        """What `head` makes of each one's embedding, the same on every process."""

        def outputs(batch: np.ndarray) -> Tensor:
            inputs = self._inputs(batch).to(self.placement.device)
            return head(inputs if self.is_frozen else self.model.embed(inputs)).float().cpu()

        with self.placement.evaluating(self.model):
            batches = map_batches(rows, self.evaluation_batch, outputs)
        return torch.cat(batches) if batches else torch.empty(0, len(self.class_weights))

    def losses(self, logits: Tensor, rows: np.ndarray) -> Tensor:
        """(rows,) scaled so that their mean is the loss."""
        return losses(logits, self.segments.targets[rows], self.class_weights) / self._weights[rows].mean()

    def scores(self, logits: Tensor, rows: np.ndarray) -> dict[str, float]:
        loss = self.losses(logits, rows).mean().item()
        return {"loss": loss} | accuracies(logits, self.segments.targets[rows])

    def validate(self) -> dict[str, float]:
        return self.scores(self.logits("validation"), self.rows["validation"])
