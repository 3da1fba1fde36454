"""Runs that are killed, or spread over processes, against the same run left alone."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import yaml
from safetensors.torch import load_file
from sonar_cls import Augmentation, Hardware, InputError, train
from sonar_cls.cli import main
from sonar_cls.models.runs import as_config
from sonar_cls.training.labelling import Labelling

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Kills itself in the third of the five steps of the second epoch.
KILLED = """
import itertools, os, signal, sys
from sonar_cls.cli import main
from sonar_cls.training.labelling import Labelling

steps, batch = itertools.count(), Labelling.batch
Labelling.batch = lambda *args: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == 7 else batch(*args)
main(sys.argv[1:])
"""


def weights_of(run):
    return load_file(run / "weights" / "tuning.safetensors")


def command(tones, settings, folder, name):
    (folder / "settings.yaml").write_text(yaml.safe_dump(as_config(tones, settings)))
    return ["train", "--config", str(folder / "settings.yaml"), "--out", str(folder / name)]


def test_a_run_killed_in_mid_epoch_resumes_to_the_same_weights(tones, quick, tmp_path, capsys):
    random = Augmentation(time_mask=4, band_mask=4, mixup=0.3, patchout=0.2)
    hardware = Hardware(accelerator="cpu", checkpoint_seconds=0)
    settings = replace(
        quick, epochs=3, select="loss", augment=random, normalise="batch", schedule="cosine", hardware=hardware
    )
    arguments = command(tones, settings, tmp_path, "killed")
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        train(tones, tmp_path / "killed", replace(settings, seed=1))
    main(arguments)
    assert "Resuming at step 7 of 15" in capsys.readouterr().err
    assert train(tones, tmp_path / "alone", settings)["best_epoch"] == 3
    torch.testing.assert_close(weights_of(tmp_path / "killed"), weights_of(tmp_path / "alone"), rtol=0, atol=0)


def test_ctrl_c_saves_the_step_that_it_falls_in(run, tones, quick, tmp_path, capsys, monkeypatch):
    arguments, batch = command(tones, quick, tmp_path, "run"), Labelling.batch
    with monkeypatch.context() as patch:
        patch.setattr(Labelling, "batch", lambda *args: os.kill(os.getpid(), signal.SIGINT) or batch(*args))
        with pytest.raises(SystemExit, match="130"):
            main(arguments)
    main(arguments)
    assert "Resuming at step 1 of 25" in capsys.readouterr().err
    torch.testing.assert_close(weights_of(tmp_path / "run"), weights_of(run), rtol=0, atol=0)


def test_two_processes_under_torchrun_give_one_processs_weights_and_test_scores(tones, quick, tmp_path):
    # 36 training segments in batches of 7 leave a last batch of one, so one process has nothing in that step.
    settings = replace(quick, method="hpt", batch_size=7, epochs=2, class_weights=True, learning_rate=0.003)
    alone = train(tones, tmp_path / "one", settings)
    arguments = command(tones, replace(settings, hardware=Hardware(accelerator="cpu", devices=2)), tmp_path, "two")
    (script := tmp_path / "main.py").write_text("from sonar_cls.cli import main; main()")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run([*torchrun, str(script), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The run is in") == 1
    torch.testing.assert_close(weights_of(tmp_path / "two"), weights_of(tmp_path / "one"), rtol=0, atol=1e-4)
    together = json.loads((tmp_path / "two" / "metrics.json").read_text())["test"]
    assert together["items"] == 9
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "confusion"):
        assert together[name] == alone["test"][name]
    assert together["calibration_error"] == pytest.approx(alone["test"]["calibration_error"], abs=1e-5)
