import csv
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Recipe, fit
from tensorboardX.proto.event_pb2 import Event
from toy_tasks import CPU, RECIPE, Regression, Tuning, assert_identical, by_hand


@pytest.mark.parametrize("accumulate", [1, 3])
def test_the_loop_equals_plain_adamw_however_a_batch_is_cut(tmp_path, accumulate):
    plain = Regression()
    optimizer = torch.optim.AdamW(plain.model.parameters(), 0.1)
    losses = []
    for epoch in range(5):
        for indices in RECIPE._batches(epoch, 9):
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
    batches = recipe._batches(epoch, items)
    assert sorted(np.concatenate(batches)) == list(range(items))
    assert len(batches) == recipe.steps_per_epoch(items)


def test_the_cosine_schedule_warms_up_and_then_decays():
    recipe = Recipe(epochs=10, batch_size=1, learning_rate=2, schedule="cosine", warmup=0.2)
    assert [recipe._rate_at(step, 1) for step in (0, 1, 2, 6)] == pytest.approx([1, 2, 2, 1])


def test_noise_dropout_clipping_and_the_schedule_are_those_of_a_plain_loop_to_the_bit():
    recipe = replace(RECIPE, schedule="cosine", warmup=0.2, clip_norm=0.5)
    progress = fit(task := Tuning(), recipe, CPU, None)
    assert_identical(task.model.state_dict(), by_hand(Tuning(), recipe)[progress.curves[progress.best]["step"] - 1])


@pytest.mark.parametrize("accumulate", [1, 2])
def test_validation_falls_on_every_nth_step_across_epochs_and_on_the_last(accumulate):
    progress = fit(Regression(), replace(RECIPE, validate_every=4), replace(CPU, accumulate=accumulate), None)
    assert [row["step"] for row in progress.curves] == [4, 8, 12, 15]


def test_any_score_can_select_and_stop_and_a_gain_too_small_for_fp32_counts():
    script = [{"loss": 1, "map": 0.5 + gain * 1e-12} for gain in (0, 1, 2, 1, 3)]
    progress = fit(Regression(script), replace(RECIPE, select="map", stop_on="map", patience=1), CPU, None)
    assert (len(progress.curves), progress.best) == (4, 2)
    with pytest.raises(InputError, match=r'no score "f1"\. Choose from: loss, map'):
        fit(Regression(script), replace(RECIPE, select="f1"), CPU, None)


def test_without_a_resume_file_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fit(Regression(), RECIPE, replace(CPU, checkpoint_seconds=0), None).curves[-1]["step"] == 15
    assert list(tmp_path.iterdir()) == []


def test_a_callback_sees_real_epochs_batches_and_scores():
    seen = []
    watcher = LambdaCallback(
        on_train_batch_start=lambda trainer, module, piece, index: seen.append(len(piece.tensors[0])),
        on_train_epoch_end=lambda trainer, module: seen.append(
            (trainer.current_epoch, trainer.callback_metrics["validation_loss"].item())
        ),
    )
    fit(Regression(), replace(RECIPE, epochs=2), CPU, None, callbacks=[watcher])
    assert seen == [4, 4, 1, (0, -1), 4, 4, 1, (1, -2)]


def test_lightnings_own_callbacks_and_loggers_work_beside_ours(tmp_path):
    callbacks = [
        EarlyStopping("validation_loss", stopping_threshold=-2.5),
        ModelCheckpoint(tmp_path, "best", monitor="validation_loss"),
        LearningRateMonitor("epoch"),
    ]
    recipe, logger = replace(RECIPE, patience=2, warmup=0.4), CSVLogger(tmp_path, "", "")
    progress = fit(task := Regression(), recipe, CPU, tmp_path / "resume.pt", logger=logger, callbacks=callbacks)
    assert len(progress.curves) == 3
    assert torch.equal(torch.load(tmp_path / "best.ckpt")["state_dict"]["model.weight"], task.model.weight)
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    rates = [float(row["lr-AdamW/pg1"]) for row in rows if row["lr-AdamW/pg1"]]
    assert rates == pytest.approx([0.1 / 6, 0.4 / 6, 0.1])


def test_a_callback_that_stops_training_keeps_what_was_learnt_until_then():
    def stop_after(steps):
        def check(trainer, *_):
            trainer.should_stop = trainer.global_step == steps

        return [LambdaCallback(on_train_start=check, on_train_batch_end=check)]

    assert [row["step"] for row in fit(Regression(), RECIPE, CPU, None, callbacks=stop_after(4)).curves] == [3, 4]
    with pytest.raises(InputError, match="before the first validation"):
        fit(Regression(), RECIPE, CPU, None, callbacks=stop_after(0))


def tensorboard_scalars(folder, tag):
    """Each record of an event file is a length, a checksum, an Event and another checksum."""
    points = []
    for path in folder.glob("events.out.tfevents.*"):
        content = path.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            points += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return sorted(points)


def test_tensorboard_gets_the_curves_even_in_the_second_task_of_a_slurm_job(tmp_path, monkeypatch):
    for name, value in {"SLURM_NTASKS": "4", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("lightning.pytorch.utilities.rank_zero_only.rank", 1)  # As read from those at import.
    hardware = replace(CPU, checkpoint_seconds=0)
    progress = fit(Tuning(), RECIPE, hardware, tmp_path / "resume.pt", logger="tensorboard")
    for tag in ("validation_loss", "train_loss"):
        expected = [(row["step"] - 1, pytest.approx(row[tag])) for row in progress.curves]
        assert tensorboard_scalars(tmp_path / "logs", tag) == expected
    assert (tmp_path / "resume.pt").exists()
    with pytest.raises(InputError, match=r'logger must be "tensorboard"'):
        fit(Tuning(), RECIPE, CPU, None, logger="wandb")


def test_tensorboards_files_are_listed_as_the_runs_own_before_the_first_step(tmp_path, monkeypatch):
    listed, at_start = set(), []
    monkeypatch.setattr("petl_methods.atomic.WATCHERS", [lambda path, _: listed.add(path)])
    watcher = LambdaCallback(on_train_start=lambda *_: at_start.extend(listed))
    fit(Tuning(), RECIPE, CPU, tmp_path / "resume.pt", logger="tensorboard", callbacks=[watcher])
    assert len(at_start) == 2
    assert set(at_start) == set((tmp_path / "logs").iterdir())


def test_gradients_accumulate_although_a_cuda_graph_reuses_their_memory(monkeypatch):
    memory = torch.empty(1, 3)

    class Replayed(torch.autograd.Function):
        """Like a CUDA graph, returns its gradient in the same memory each time, and overwrites that when replayed."""

        @staticmethod
        def forward(context, weight):
            memory.fill_(1e6)
            return weight.clone()

        @staticmethod
        def backward(context, gradient):
            return memory.copy_(gradient).detach()

    def graphed(loss, mode):
        def replay(inputs, targets):
            return (inputs @ Replayed.apply(task.model.weight).T + task.model.bias - targets).square().sum()

        return replay

    monkeypatch.setattr(torch, "compile", graphed)
    fit(task := Regression(), RECIPE, replace(CPU, compile="graphs", accumulate=2), None)
    torch.testing.assert_close(task.model.state_dict(), by_hand(Regression(), RECIPE)[-1])


def test_cudnn_attention_is_off_while_training_and_on_again_afterwards():
    seen = set()

    def look(*_):
        seen.add(torch.backends.cuda.cudnn_sdp_enabled())

    fit(Regression(), RECIPE, CPU, None, callbacks=[LambdaCallback(on_after_backward=look, on_validation_start=look)])
    assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("compile_mode", ["none", "graphs"])
def test_a_gpu_that_accumulates_reaches_the_cpus_weights(compile_mode):
    hardware = Hardware(accelerator="cuda", precision="fp32", accumulate=2, compile=compile_mode)
    fit(on_gpu := Tuning(noise=0), RECIPE, hardware, None)
    fit(on_cpu := Tuning(noise=0), RECIPE, CPU, None)
    torch.testing.assert_close(on_gpu.model.cpu().state_dict(), on_cpu.model.state_dict(), rtol=0, atol=1e-3)
