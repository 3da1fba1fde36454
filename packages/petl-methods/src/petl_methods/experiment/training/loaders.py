"""A task's data for Lightning: the same batches and random numbers, however a run is spread or interrupted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from petl_methods.errors import InputError
from petl_methods.experiment.training.steps import Recipe
from petl_methods.experiment.training.task import Task


class Piece(NamedTuple):
    """One process's part of one accumulation of one step.

    Attributes:
        tensors: The arguments of the task's loss.
        weight: The task's weight of these items; 0 for a piece that only keeps its process in step.
        scale: Turns the summed loss into this piece's share of the mean over the whole batch.
    """

    tensors: tuple[Tensor, ...]
    weight: float
    scale: float


class _Share(NamedTuple):
    """The items of a piece, and the batch that they are cut from."""

    indices: np.ndarray
    batch: np.ndarray
    seed: int


class _Shares(DistributedSampler):
    """Cuts every batch among the processes. Lightning would put its own sampler in place of any other class."""

    def __init__(self, items: int, recipe: Recipe, accumulate: int, rank: int, world: int) -> None:
        self.items, self.recipe, self.accumulate, self.rank, self.num_replicas = items, recipe, accumulate, rank, world
        self.epoch = self.given = self.skip = 0

    def __len__(self) -> int:
        return self.recipe.steps_per_epoch(self.items) * self.accumulate

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.given, self.skip = epoch, 0, 0

    def __iter__(self) -> Iterator[_Share]:
        batches = self.recipe._batches(self.epoch, self.items)
        first, self.skip = self.skip, 0
        for position in range(first, len(self)):
            step, turn = divmod(position, self.accumulate)
            piece = turn * self.num_replicas + self.rank
            indices = np.array_split(batches[step], self.accumulate * self.num_replicas)[piece]
            self.given = position + 1
            yield _Share(indices, batches[step], self.recipe._seed_of(self.epoch * len(batches) + step, piece))


class _Pieces(Dataset):
    def __init__(self, task: Task, per_step: int, device: torch.device) -> None:
        self.task, self.per_step = task, per_step
        # Seeding every kind of accelerator costs more than a linear probe's whole forward pass.
        self.seed = torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed

    def __getitem__(self, share: _Share) -> Piece:
        # This seeds the step's dropout too, since Lightning does not read ahead in a loader of known length.
        self.seed(share.seed)
        if not len(share.indices):  # Every process must join every backward pass, even with nothing to add.
            return Piece(self.task.batch(share.batch[:1]), 0.0, 0.0)
        whole = self.task.weight(share.batch)
        weight = whole if self.per_step == 1 else self.task.weight(share.indices)
        # Lightning and DDP average over pieces.
        return Piece(self.task.batch(share.indices), weight, self.per_step / whole)


def _as_it_is(piece: Any) -> Any:
    return piece


class _ResumableLoader(DataLoader):
    sampler: _Shares

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.sampler.epoch, "given": self.sampler.given, "accumulate": self.sampler.accumulate}

    def load_state_dict(self, state: dict[str, int]) -> None:
        if state["accumulate"] != self.sampler.accumulate:
            raise InputError(
                f"this checkpoint was saved in mid-epoch with accumulate_grad_batches={state['accumulate']}, and "
                "Lightning counts its place in those pieces. Resume it with the same value."
            )
        self.sampler.epoch = state["epoch"]
        self.sampler.given = self.sampler.skip = state["given"]


class TaskData(LightningDataModule):
    """The batches of `recipe`, for a `TaskModule`.

    Each is cut among the Trainer's devices and `accumulate_grad_batches`, so `recipe.batch_size` stays the total.
    """

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self._task, self._recipe = task, recipe

    def train_dataloader(self) -> DataLoader:
        trainer: Trainer | None = self.trainer
        accumulate, rank, world, device = 1, 0, 1, torch.device("cpu")
        if trainer is not None:
            accumulate, rank, world = trainer.accumulate_grad_batches, trainer.global_rank, trainer.world_size
            device = trainer.strategy.root_device
        # No workers: features are memory-mapped or on the GPU already, and a worker could not seed the step.
        return _ResumableLoader(
            _Pieces(self._task, accumulate * world, device),
            sampler=_Shares(self._task.items, self._recipe, accumulate, rank, world),
            batch_size=None,
            collate_fn=_as_it_is,
        )

    def val_dataloader(self) -> range:
        """One step for the whole part, which the task divides: Lightning's sampler would count some items twice."""
        return range(1)
