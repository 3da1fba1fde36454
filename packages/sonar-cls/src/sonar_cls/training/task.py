"""Classification as the shared training loop sees it: batches, a loss and validation."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import petl_methods as petl
import torch
import torch.nn.functional as F
from petl_methods.experiment.training import Placement, map_batches
from torch import Tensor
from torchmetrics.functional.classification import multiclass_stat_scores

from sonar_cls.settings import Augmentation, TrainSettings
from sonar_cls.training.augment import mixed
from sonar_cls.training.model import Network
from sonar_cls.training.segments import Segments

_RESIDENT_SHARE = 0.25
_COPY_ROWS = 1024


class Classification:
    """Trains on `rows["train"]` of the segments and validates on `rows["validation"]`."""

    def __init__(
        self, model: Network, segments: Segments, rows: dict[str, np.ndarray], settings: TrainSettings, batch_size: int
    ) -> None:
        self.model, self.segments, self.rows = model, segments, rows
        self.items = len(rows["train"])
        self.placement = Placement.of(settings.hardware)
        self.mixup = settings.augment.mixup
        # Independent of the number of devices, so that every segment meets the same batch however the run is spread.
        self.evaluation_batch = max(1, batch_size // settings.hardware.accumulate)
        counts = np.bincount(segments.labels[rows["train"]], minlength=len(segments.classes))
        self.class_weights = counts.mean() / counts if settings.class_weights else np.ones(len(counts))
        self.trains_on_embeddings = (
            petl.summary(model).methods == (petl.LinearProbe(),)
            and settings.normalise == "fixed"
            and settings.augment == Augmentation()
        )
        self.forward: Callable[[Tensor], Tensor] = model.head if self.trains_on_embeddings else model

    @cached_property
    def _resident(self) -> Tensor | None:
        """The network's input for every segment, on the device, if that is small enough.

        Made on first use, when each process of a distributed run has its own GPU.
        """
        features, device = self.segments.features, self.placement.device
        everything = np.arange(len(features))
        if self.trains_on_embeddings:
            with self.placement.evaluating(self.model):
                batches = map_batches(
                    everything,
                    self.evaluation_batch,
                    lambda rows: self.model.embed(features[rows].to(device)).float().cpu(),
                )
            return torch.cat(batches).to(device)
        one = features[0]
        if device.type != "cuda" or len(features) * one.nbytes > _RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
            return None
        resident = torch.empty(len(features), *one.shape, device=device)
        for start in range(0, len(features), _COPY_ROWS):
            resident[start : start + _COPY_ROWS] = features[start : start + _COPY_ROWS]
        return resident

    def _inputs(self, rows: np.ndarray) -> Tensor:
        if self._resident is None:
            return self.segments.features[rows]
        index = torch.from_numpy(rows)
        if self._resident.is_cuda:
            index = index.pin_memory().to(self._resident.device, non_blocking=True)
        return self._resident[index]

    def weight(self, indices: np.ndarray) -> float:
        return float(self.class_weights[self.segments.labels[self.rows["train"][indices]]].sum())

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        rows = self.rows["train"][indices]
        weights = torch.from_numpy(self.class_weights).float()
        targets = F.one_hot(torch.from_numpy(self.segments.labels[rows]), len(weights)) * weights
        if not self.mixup:
            return self._inputs(rows), targets
        return self._inputs(rows), targets, torch.distributions.Beta(self.mixup, self.mixup).sample((len(rows),))

    def loss(self, *batch: Tensor) -> Tensor:
        inputs, targets = mixed(*batch) if self.mixup else batch
        return F.cross_entropy(self.forward(inputs).float(), targets, reduction="sum")

    def logits(self, part: str) -> Tensor:
        """(segments of the part, classes), the same on every process."""
        _ = self._resident  # Processes fill it together, and one of them may get no batch below.
        with self.placement.evaluating(self.model):
            batches = map_batches(
                self.rows[part],
                self.evaluation_batch,
                lambda rows: self.forward(self._inputs(rows).to(self.placement.device)).float().cpu(),
            )
        return torch.cat(batches)

    def validate(self) -> dict[str, float]:
        logits, labels = self.logits("validation"), torch.from_numpy(self.segments.labels[self.rows["validation"]])
        hits, *_, support = multiclass_stat_scores(logits, labels, logits.shape[1], average=None).double().T
        return {
            "loss": F.cross_entropy(logits, labels, torch.from_numpy(self.class_weights).float()).item(),
            "accuracy": (hits.sum() / support.sum()).item(),
            "balanced_accuracy": (hits / support).nanmean().item(),
        }
