from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training.fitting import fit
from petl_methods.experiment.training.steps import Recipe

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


@pytest.mark.parametrize("accumulate", [1, 3])
def test_the_loop_equals_plain_adamw_however_a_batch_is_cut(tmp_path, accumulate):
    plain = Regression()
    optimizer = torch.optim.AdamW(plain.model.parameters(), 0.1)
    losses = []
    for epoch in range(5):
        for indices in RECIPE.batches(epoch, 9):
            optimizer.zero_grad()
            losses.append(plain.loss(*plain.batch(indices)))
            (losses[-1] / len(indices)).backward()
            optimizer.step()
    task = Regression()
    progress = fit(task, RECIPE, replace(CPU, accumulate=accumulate), tmp_path / "resume.pt")
    torch.testing.assert_close(task.model.state_dict(), plain.model.state_dict())
    assert progress.curves[-1]["train_loss"] == pytest.approx(sum(losses[-3:]).item() / 9)


def test_the_weights_of_the_best_epoch_are_kept_as_a_copy(tmp_path):
    task = Regression([{"loss": 1, "accuracy": accuracy} for accuracy in (0.5, 0.9, 0.6, 0.7, 0.8)])
    assert fit(task, replace(RECIPE, select="accuracy"), CPU, tmp_path / "resume.pt").best == 1
    assert torch.equal(task.model.weight, task.weights_seen[1])
    assert not torch.equal(task.model.weight, task.weights_seen[4])


def test_training_stops_when_patience_runs_out_and_a_resume_adds_nothing(tmp_path):
    script = [{"loss": loss} for loss in (3, 2, 2, 2.5, 1)]
    recipe, hardware = replace(RECIPE, patience=2), replace(CPU, checkpoint_seconds=0)
    assert len(fit(first := Regression(script), recipe, hardware, tmp_path / "resume.pt").curves) == 4
    assert len(fit(again := Regression(script), recipe, hardware, tmp_path / "resume.pt").curves) == 4
    assert again.weights_seen == []
    assert torch.equal(again.model.weight, first.weights_seen[1])


def test_divergence_a_full_gpu_and_a_damaged_resume_file_each_get_advice(tmp_path):
    with pytest.raises(InputError, match="diverged in epoch 1"):
        fit(Regression([{"loss": float("nan")}]), RECIPE, CPU, tmp_path / "resume.pt")

    def run_out(*_):
        raise torch.OutOfMemoryError

    (task := Regression()).loss = run_out
    with pytest.raises(InputError, match=r"accumulate.*gradient_checkpointing.*batch_size"):
        fit(task, RECIPE, CPU, tmp_path / "resume.pt")
    (tmp_path / "resume.pt").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=r"resume\.pt is damaged"):
        fit(Regression(), RECIPE, CPU, tmp_path / "resume.pt")


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 70), st.integers(0, 5))
def test_an_epoch_holds_each_item_once(items, batch_size, epoch):
    recipe = replace(RECIPE, batch_size=batch_size)
    batches = recipe.batches(epoch, items)
    assert sorted(np.concatenate(batches)) == list(range(items))
    assert len(batches) == recipe.steps_per_epoch(items)


def test_the_cosine_schedule_warms_up_and_then_decays():
    recipe = Recipe(epochs=10, batch_size=1, learning_rate=2, schedule="cosine", warmup=0.2)
    assert [recipe.rate_at(step, 1) for step in (0, 1, 2, 6)] == pytest.approx([1, 2, 2, 1])
