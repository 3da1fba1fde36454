"""Tasks that train in milliseconds."""

import numpy as np
import torch
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Recipe, map_batches

CPU = Hardware(accelerator="cpu")
RECIPE = Recipe(epochs=5, batch_size=4, learning_rate=0.1)


class Regression:
    """Nine items, so that the last batch has one. Validation reads its scores from a script."""

    items = 9

    def __init__(self, script=None):
        torch.manual_seed(0)
        self.model, self.inputs, self.targets = torch.nn.Linear(3, 1), torch.randn(9, 3), torch.randn(9, 1)
        self.script, self.weights_seen = script, []

    def weight(self, indices):
        return len(indices)

    def batch(self, indices):
        return self.inputs[indices], self.targets[indices]

    def loss(self, inputs, targets):
        return (self.model(inputs) - targets).square().sum()

    def validate(self):
        self.weights_seen.append(self.model.weight.detach().clone())
        return self.script[len(self.weights_seen) - 1] if self.script else {"loss": -len(self.weights_seen)}


class Tuning(Regression):
    """A frozen layer under a trained one, left in eval mode. `noise` goes into both the batches and the model."""

    def __init__(self, noise=0.3):
        super().__init__()
        frozen = torch.nn.Linear(3, 8).requires_grad_(False)
        self.model = torch.nn.Sequential(frozen, torch.nn.Dropout(noise), torch.nn.Linear(8, 1)).eval()
        self.noise = noise

    def batch(self, indices):
        return self.inputs[indices] + self.noise * torch.randn(len(indices), 3), self.targets[indices]

    def validate(self):
        def loss(indices):
            device = self.model[0].weight.device
            return self.loss(self.inputs[indices].to(device), self.targets[indices].to(device)).item()

        return {"loss": sum(map_batches(np.arange(self.items), 2, loss)) / self.items}


def by_hand(task, recipe):
    """Trains as the manual says that `fit` does, in plain torch, and returns the weights after each step."""
    trainable = [tensor for tensor in task.model.train().parameters() if tensor.requires_grad]
    optimizer, history = torch.optim.AdamW(trainable, fused=True), []
    for epoch in range(recipe.epochs):
        for indices in recipe._batches(epoch, task.items):
            torch.manual_seed(recipe._seed_of(len(history), 0))
            optimizer.zero_grad()
            (task.loss(*task.batch(indices)) * (1 / len(indices))).backward()
            if recipe.clip_norm:
                torch.nn.utils.clip_grad_norm_(trainable, recipe.clip_norm)
            optimizer.param_groups[0]["lr"] = recipe._rate_at(len(history), task.items)
            optimizer.step()
            history.append({name: tensor.clone() for name, tensor in task.model.state_dict().items()})
    return history


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def timeless(curves):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in curves]
