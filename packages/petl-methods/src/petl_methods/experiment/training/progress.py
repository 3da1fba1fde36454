"""How far a run has come: its best weights and the file from which it resumes."""

import math
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from petl_methods.atomic import replacing
from petl_methods.errors import InputError
from petl_methods.experiment.training.history import History
from petl_methods.experiment.training.steps import Recipe

FORMAT_VERSION = 1


def changing_tensors(model: nn.Module) -> dict[str, Tensor]:
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    return {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad} | buffers


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A copy of all that training changes."""
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in changing_tensors(model).items()}


@torch.no_grad()
def restore(model: nn.Module, weights: dict[str, Tensor]) -> None:
    for name, tensor in changing_tensors(model).items():
        tensor.copy_(weights[name])


def _badness(row: dict[str, float], score: str) -> tuple[float, ...]:
    loss = row["validation_loss"]
    return (loss,) if score == "loss" else (-row[f"validation_{score}"], loss)


@dataclass
class Progress(History):
    """The state of training between two optimiser steps."""

    step: int = 0
    loss_sum: float = 0.0
    loss_weight: float = 0.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def add(self, row: dict[str, float], model: nn.Module, recipe: Recipe) -> None:
        if not all(map(math.isfinite, row.values())):
            raise InputError(f"training diverged in epoch {math.ceil(row['epoch'])}. Lower learning_rate.")
        if missing := [score for score in (recipe.select, recipe.stop_on) if f"validation_{score}" not in row]:
            known = ", ".join(name.removeprefix("validation_") for name in row if name.startswith("validation_"))
            raise InputError(f'validation has no score "{missing[0]}". Choose from: {known}.')
        self.curves.append(row)
        if len(self.curves) == 1 or _badness(row, recipe.select) < _badness(self.curves[self.best], recipe.select):
            self.best, self.best_weights = len(self.curves) - 1, snapshot(model)

    def save(self, path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, callbacks: dict[str, Any]) -> None:
        state = {"progress": vars(self), "weights": snapshot(model), "optimizer": optimizer.state_dict()["state"]}
        try:
            with replacing(path) as temporary:
                with temporary.open("wb") as file:
                    torch.save({"format_version": FORMAT_VERSION, **state, "callbacks": callbacks}, file)
                if callbacks and (objects := torch.serialization.get_unsafe_globals_in_checkpoint(temporary)):
                    raise InputError(
                        f"a callback's state_dict holds a {min(objects)}, which could not be read back safely. "
                        "Keep to tensors, numbers, text, lists and dicts."
                    )
        except RuntimeError as error:  # How torch reports a failed write.
            raise InputError(f"{path} could not be written; is the disk full? The last saved state is kept.") from error

    def load(self, path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
        """Puts what `save` wrote into this object, the model and the optimiser, and returns the callbacks' states."""
        damaged = InputError(f"{path} is damaged. Delete it to train this run from the start.")
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise damaged from error
        if not isinstance(state, dict) or "format_version" not in state:
            raise damaged
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer version. Upgrade to resume it.")
        restore(model, state["weights"])
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]})
        vars(self).update(state["progress"])
        return state.get("callbacks", {})
