"""A task's model for Lightning, whose checkpoints hold only what training changes."""

from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from petl_methods.errors import InputError
from petl_methods.experiment.training.loaders import Piece
from petl_methods.experiment.training.progress import changing_tensors
from petl_methods.experiment.training.steps import Recipe
from petl_methods.experiment.training.task import Task


class TaskModule(LightningModule):
    """Trains `task.model` with the optimiser, schedule and clipping of `recipe`, on the batches of a `TaskData`.

    Each validation logs `validation_<score>` for every score of the task, and `train_loss` since the last one.

    Attributes:
        model: The task's model.
        recipe: Its `epochs`, `patience` and `select` are for the Trainer to follow.
    """

    def __init__(self, task: Task, recipe: Recipe, compile: Literal["none", "fuse", "graphs"] = "none") -> None:
        super().__init__()
        self.model, self.recipe = task.model, recipe
        self._task, self._loss, self._graphs = task, task.loss, compile == "graphs"
        if compile != "none":
            self._loss = torch.compile(task.loss, mode="reduce-overhead" if self._graphs else None)
        # The loss is summed on the device, so that no step waits for it.
        self._loss_sum, self._loss_weight = torch.zeros(()), 0.0
        self._scores: dict[str, float] = {}

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.model(*inputs, **named)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        recipe, items = self.recipe, self._task.items
        trainable = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        vector_decay = recipe.weight_decay if recipe.decay_vectors else 0.0
        groups = [
            {"params": [tensor for tensor in trainable if tensor.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [tensor for tensor in trainable if tensor.ndim <= 1], "weight_decay": vector_decay},
        ]
        # The schedule gives the rate itself, as a multiple of 1.
        optimizer = torch.optim.AdamW(groups, 1.0, fused=True)
        last = recipe.epochs * recipe.steps_per_epoch(items) - 1
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: recipe._rate_at(min(step, last), items))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_fit_start(self) -> None:
        self.model.train()  # `from_pretrained` gives eval mode, and Lightning would only warn.
        self._loss_sum = self._loss_sum.to(self.device)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if not isinstance(batch, Piece):
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        tensors = batch.tensors
        if on_gpu := device.type == "cuda":
            tensors = tuple(tensor if tensor.is_cuda else tensor.pin_memory() for tensor in tensors)
        return batch._replace(tensors=tuple(tensor.to(device, non_blocking=on_gpu) for tensor in tensors))

    def training_step(self, piece: Piece) -> Tensor:
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()
        loss = self._loss(*piece.tensors)
        if piece.weight:
            self._loss_sum += loss.detach()
            self._loss_weight += piece.weight
        return loss * piece.scale

    def on_after_backward(self) -> None:
        if self._graphs and self.trainer.accumulate_grad_batches > 1:
            # These lie in the CUDA graph's memory, which the next piece overwrites.
            for parameter in self.model.parameters():
                if parameter.grad is not None:
                    parameter.grad = parameter.grad.clone()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.recipe.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)

    def validation_step(self, _: int) -> None:
        scores = {f"validation_{name}": float(score) for name, score in self._task.validate().items()}
        loss_sum, loss_weight = self._loss_so_far()
        self._loss_sum, self._loss_weight = self._loss_sum.new_zeros(()), 0.0
        self._scores = ({"train_loss": loss_sum / loss_weight} if loss_weight else {}) | scores

    def on_validation_epoch_end(self) -> None:
        for name, score in self._scores.items():
            # As a plain number it would be rounded to fp32, and early stopping could miss a small gain.
            self.log(name, torch.tensor(score, dtype=torch.float64), prog_bar=name == "validation_loss")

    def _loss_so_far(self) -> list[float]:
        """The loss and the weight summed over all processes since the last validation. All must call this."""
        sums = torch.stack([self._loss_sum, self._loss_sum.new_tensor(self._loss_weight)]).to(self.device)
        return self.trainer.strategy.reduce(sums, reduce_op="sum").tolist()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {name: checkpoint["state_dict"][name] for name in changing_tensors(self)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if differing := sorted(checkpoint["state_dict"].keys() ^ changing_tensors(self).keys()):
            raise InputError(f"this checkpoint is of another model or method: only one of them has {differing[0]}.")
        checkpoint["state_dict"] = self.state_dict() | checkpoint["state_dict"]
