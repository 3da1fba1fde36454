"""TaskModule and TaskData under a plain Trainer, and the limits of Lightning that docs/lightning.md lists."""

import os
import signal
import sys
from dataclasses import replace

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from petl_methods.errors import InputError
from petl_methods.experiment.training import TaskData, TaskModule
from torch.utils.data import DistributedSampler
from toy_tasks import RECIPE, Regression, Tuning, assert_identical, by_hand

pytestmark = pytest.mark.filterwarnings("ignore")  # A plain Trainer has much advice for so small a task.
COSINE = replace(RECIPE, schedule="cosine", warmup=0.2, clip_norm=0.5)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(task, checkpoint=None, **options):
    """Returns the Trainer, and the steps after which it validated."""
    steps = []
    options["callbacks"] = [
        *options.get("callbacks", []),
        LambdaCallback(on_validation_end=lambda each, _: each.sanity_checking or steps.append(each.global_step)),
    ]
    trainer = Trainer(accelerator="cpu", max_epochs=5, enable_progress_bar=False, logger=False, **options)
    trainer.fit(TaskModule(task, COSINE), TaskData(task, COSINE), ckpt_path=checkpoint)
    return trainer, steps


def every_step():
    return [ModelCheckpoint(".", "{step}", every_n_train_steps=1, save_top_k=-1)]


def test_a_trainer_with_its_defaults_gives_the_weights_of_a_plain_loop_and_a_small_checkpoint():
    task = Tuning()
    trainer = Trainer(accelerator="cpu", max_epochs=5)
    trainer.fit(TaskModule(task, COSINE), TaskData(task, COSINE))
    assert_identical(task.model.state_dict(), by_hand(Tuning(), COSINE)[-1])
    path = trainer.checkpoint_callback.best_model_path
    assert set(torch.load(path, weights_only=True)["state_dict"]) == {"model.2.weight", "model.2.bias"}

    loaded = TaskModule.load_from_checkpoint(path, task=(fresh := Tuning()), recipe=COSINE)
    assert_identical(loaded.model.state_dict(), task.model.state_dict())
    scores = trainer.validate(loaded, TaskData(fresh, COSINE), verbose=False)
    task.model.eval()
    assert scores == [{"validation_loss": task.validate()["loss"]}]
    with pytest.raises(InputError, match="another model or method"):
        TaskModule.load_from_checkpoint(path, task=Regression(), recipe=COSINE)


def test_the_trainers_accumulation_cuts_the_batch_and_does_not_enlarge_it():
    train(task := Tuning(0), accumulate_grad_batches=3)
    torch.testing.assert_close(task.model.state_dict(), by_hand(Tuning(0), COSINE)[-1])


@pytest.mark.parametrize("accumulate", [1, 2])
def test_lightnings_checkpoint_of_any_step_resumes_to_identical_weights(accumulate):
    train(alone := Tuning(), callbacks=every_step(), accumulate_grad_batches=accumulate)
    for step in (1, 2, 3, 4, 14):
        train(resumed := Tuning(), f"step={step}.ckpt", accumulate_grad_batches=accumulate, enable_checkpointing=False)
        assert_identical(resumed.model.state_dict(), alone.model.state_dict())


def test_lightnings_checkpoint_of_an_epoch_resumes_to_identical_weights():
    train(alone := Tuning(), callbacks=[ModelCheckpoint(".", "{epoch}", save_top_k=-1)])
    train(resumed := Tuning(), "epoch=1.ckpt", enable_checkpointing=False)
    assert_identical(resumed.model.state_dict(), alone.model.state_dict())


def test_limit_a_checkpoint_of_an_epochs_last_step_loses_that_epochs_validation():
    assert train(Tuning(), callbacks=every_step())[1] == [3, 6, 9, 12, 15]
    assert train(Tuning(), "step=6.ckpt", enable_checkpointing=False)[1] == [9, 12, 15]


def test_limit_a_checkpoint_in_mid_epoch_counts_pieces_so_the_accumulation_must_stay():
    train(Tuning(), callbacks=every_step(), accumulate_grad_batches=2)
    assert torch.load("step=2.ckpt")["loops"]["fit_loop"]["epoch_loop.batch_progress"]["current"]["ready"] == 4
    with pytest.raises(InputError, match="accumulate_grad_batches=2"):
        train(Tuning(), "step=2.ckpt", enable_checkpointing=False)


def test_limit_the_steps_after_the_last_whole_interval_are_never_validated():
    assert train(Tuning(), val_check_interval=4, check_val_every_n_epoch=None)[1] == [4, 8, 12]


def test_limit_the_distributed_sampler_counts_some_items_twice():
    shares = [list(DistributedSampler(range(9), 4, rank, shuffle=False)) for rank in range(4)]
    assert sum(map(len, shares)) == 12


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_limit_a_signal_exits_in_mid_step_and_saves_nothing(number, tmp_path, request):
    # A shell starts its background jobs with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    pieces = []

    def send(trainer, module, piece, index):
        pieces.append(index)
        if index == 2:
            os.kill(os.getpid(), number)

    with pytest.raises(SystemExit):
        train(Tuning(), callbacks=[LambdaCallback(on_train_batch_start=send)], accumulate_grad_batches=2)
    assert (pieces, list(tmp_path.rglob("*.ckpt"))) == ([0, 1, 2], [])
