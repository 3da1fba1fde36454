import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import LambdaCallback
from petl_methods.errors import InputError
from petl_methods.experiment.training import fit
from toy_tasks import CPU, RECIPE, Regression, Tuning, assert_identical, timeless

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def signal_in(step, number=signal.SIGINT):
    """In the first piece of the step, counted from 1."""

    def send(trainer, module, piece, index):
        if trainer.global_step == step - 1 and index % trainer.accumulate_grad_batches == 0:
            os.kill(os.getpid(), number)

    return LambdaCallback(on_train_batch_start=send)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    stops=st.sets(st.integers(1, 15), min_size=1, max_size=3),
    accumulate=st.integers(1, 3),
    every=st.none() | st.integers(1, 7),
    number=st.sampled_from([signal.SIGINT, signal.SIGTERM]),
)
def test_a_run_interrupted_anywhere_ends_with_the_same_weights_and_curves(
    tmp_path_factory, stops, accumulate, every, number
):
    recipe = replace(RECIPE, schedule="cosine", warmup=0.2, validate_every=every)
    hardware, path = replace(CPU, accumulate=accumulate), tmp_path_factory.mktemp("run") / "resume.pt"
    for step in sorted(stops):
        with pytest.raises(KeyboardInterrupt, match="to resume"):
            fit(Tuning(), recipe, hardware, path, callbacks=[signal_in(step, number)])
        assert torch.load(path)["progress"]["step"] == step
    resumed, alone = fit(first := Tuning(), recipe, hardware, path), fit(second := Tuning(), recipe, hardware, None)
    assert_identical(first.model.state_dict(), second.model.state_dict())
    assert timeless(resumed.curves) == timeless(alone.curves)


def test_a_run_resumes_in_mid_epoch_with_its_batches_cut_differently(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(Tuning(0), RECIPE, replace(CPU, accumulate=3), tmp_path / "resume.pt", callbacks=[signal_in(4)])
    resumed = fit(Tuning(0), RECIPE, replace(CPU, accumulate=2), tmp_path / "resume.pt")
    assert timeless(resumed.curves) == [
        pytest.approx(row) for row in timeless(fit(Tuning(0), RECIPE, CPU, None).curves)
    ]


def test_patience_spent_before_an_interruption_stays_spent(tmp_path):
    script, recipe = [{"loss": loss} for loss in (1, 2, 3, 4, 0)], replace(RECIPE, patience=3)
    with pytest.raises(KeyboardInterrupt):
        fit(Regression(script), recipe, CPU, tmp_path / "resume.pt", callbacks=[signal_in(7)])
    assert len(fit(Regression(script[2:]), recipe, CPU, tmp_path / "resume.pt").curves) == 4


class Epochs(Callback):
    def __init__(self, kind=int):
        self.ended, self.kind = [], kind

    def on_train_epoch_end(self, trainer, module):
        self.ended.append(self.kind(trainer.current_epoch))

    def state_dict(self):
        return {"ended": self.ended}

    def load_state_dict(self, state):
        self.ended = state["ended"]


@pytest.mark.parametrize("step", [5, 6])
def test_a_callbacks_state_is_resumed_and_the_frozen_weights_are_not_stored(tmp_path, step):
    with pytest.raises(KeyboardInterrupt):
        fit(Tuning(), RECIPE, CPU, tmp_path / "resume.pt", callbacks=[Epochs(), signal_in(step)])
    assert set(torch.load(tmp_path / "resume.pt")["weights"]) == {"2.weight", "2.bias"}
    fit(Tuning(), RECIPE, CPU, tmp_path / "resume.pt", callbacks=[epochs := Epochs()])
    assert epochs.ended == [0, 1, 2, 3, 4]


def test_a_state_that_could_not_be_read_back_is_refused_and_the_last_save_is_kept(tmp_path):
    with pytest.raises(InputError, match="callback's state_dict holds a numpy"):
        fit(Tuning(), RECIPE, replace(CPU, checkpoint_seconds=0), tmp_path / "resume.pt", callbacks=[Epochs(np.int64)])
    assert torch.load(tmp_path / "resume.pt")["progress"]["step"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_with_no_resume_file_is_interrupted_too_and_gives_the_handlers_back(number):
    before = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt, match=r"^interrupted\.$"):
        fit(Tuning(), RECIPE, CPU, None, callbacks=[signal_in(2, number)])
    assert signal.getsignal(number) == before
