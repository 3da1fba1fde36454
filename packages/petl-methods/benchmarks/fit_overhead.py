"""What `fit` adds to a plain torch loop, in CPU time on one thread, on random data. The contenders take turns.

With --against, the `fit` of another checkout is timed too, and it is a failure to be slower or to give other weights.
"""

import argparse
import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Recipe, fit
from torch import nn

BATCH, WIDTH, CLASSES = 16, 128, 4
# Transformer blocks, steps in an epoch, and epochs. 12 steps is the shortest epoch that sonar-cls chooses.
CASES = {
    "one step": (0, 1, 1),
    "linear probe, 12 steps an epoch": (0, 12, 25),
    "linear probe, 100 steps an epoch": (0, 100, 3),
    "two small blocks, 12 steps an epoch": (2, 12, 2),
}
NOISE = 1.03


class Classes:
    def __init__(self, blocks, steps):
        torch.manual_seed(0)
        layers = [nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, batch_first=True) for _ in range(blocks)]
        tokens, self.items = 16 if blocks else 3, steps * BATCH
        self.model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(tokens * WIDTH, CLASSES))
        self.inputs, self.labels = torch.randn(self.items, tokens, WIDTH), torch.randint(CLASSES, (self.items,))

    def weight(self, indices):
        return len(indices)

    def batch(self, indices):
        return self.inputs[indices], self.labels[indices]

    def loss(self, inputs, labels):
        return nn.functional.cross_entropy(self.model(inputs), labels, reduction="sum")

    def validate(self):
        return {"loss": self.loss(self.inputs[:BATCH], self.labels[:BATCH]).item() / BATCH, "accuracy": 0.0}


def plain_loop(task, recipe, *_):
    optimizer = torch.optim.AdamW(task.model.parameters(), recipe.learning_rate, fused=True)
    for epoch in range(recipe.epochs):
        task.model.train()
        for indices in recipe._batches(epoch, task.items):
            optimizer.zero_grad()
            (task.loss(*task.batch(indices)) / len(indices)).backward()
            optimizer.step()
        with torch.no_grad():
            task.model.eval()
            task.validate()


def fit_of(checkout):
    source = checkout / "packages" / "petl-methods" / "src"
    module = "study.fitting" if (source / "petl_methods" / "study").is_dir() else "experiment.training.fitting"
    ours = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("petl_methods")}
    with mock.patch.object(sys, "path", [str(source), *sys.path]):
        theirs = importlib.import_module(f"petl_methods.{module}")
    assert Path(theirs.__file__).is_relative_to(source)
    sys.modules.update(ours)
    return theirs.fit


def measure(contenders, blocks, steps, epochs, rounds):
    """Each contender's milliseconds per step in every round, and its final weights."""
    recipe = Recipe(epochs, BATCH, 1e-3, schedule="cosine", warmup=0.05, patience=epochs)
    times, weights = {name: [] for name in contenders}, {}
    for index in range(1 + rounds):
        for name in sorted(contenders, reverse=index % 2 == 1):
            task = Classes(blocks, steps)
            with tempfile.TemporaryDirectory() as folder:
                start = time.process_time()
                contenders[name](task, recipe, Hardware(accelerator="cpu"), Path(folder, "resume.pt"))
                times[name].append(1000 * (time.process_time() - start) / (steps * epochs))
            weights[name] = nn.utils.parameters_to_vector(task.model.parameters())
    return {name: each[1:] for name, each in times.items()}, weights  # The first round imports.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="the root of another checkout")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    contenders = {"plain loop": plain_loop, "fit": fit}
    columns = ["ms per step, start-up and validation included", *contenders]
    if arguments.against:
        contenders["other"] = fit_of(arguments.against.resolve())
        columns += ["the other fit", "ratio", "weights"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    failed = False
    for case, shape in CASES.items():
        times, weights = measure(contenders, *shape, arguments.rounds)
        row = [case, *(f"{statistics.median(each):.2f}" for each in times.values())]
        if arguments.against:
            ratio = statistics.median(ours / theirs for ours, theirs in zip(times["fit"], times["other"], strict=True))
            same = torch.equal(weights["fit"], weights["other"])
            row += [f"{ratio:.2f}", "identical" if same else "DIFFERENT"]
            failed |= not same or (ratio > NOISE and case != "one step")
        print(f"| {' | '.join(row)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
