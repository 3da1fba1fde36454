"""A tuned detector that is interrupted, or spread over processes, against the same run left alone."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import count

import pytest
import torch
import yaml
from safetensors.torch import load_file
from sonar_cls import Hardware, train
from sonar_cls.cli import main
from sonar_cls.models.runs import as_config
from sonar_cls.training.detection.tuning import Tuning

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def tuning(detecting):
    return replace(detecting, method="lora", epochs=2, batch_size=8, select="loss")


@pytest.fixture(scope="module")
def alone(calls, tuning, tmp_path_factory):
    train(calls, folder := tmp_path_factory.mktemp("alone"), tuning)
    return folder


def arguments_for(calls, settings, folder):
    (config := folder / "settings.yaml").write_text(yaml.safe_dump(as_config(calls, settings)))
    return ["train", "--config", str(config), "--out", str(folder / "run")]


def assert_same_detector(run, other, tolerance):
    weights = [load_file(each / "weights" / "tuning.safetensors") for each in (run, other)]
    torch.testing.assert_close(*weights, rtol=tolerance, atol=tolerance)
    first, second = (json.loads((each / "metrics.json").read_bytes()) for each in (run, other))
    assert first["best_epoch"] > 0
    for name in ("events", "hits", "false_alarms", "hours"):
        assert first["test"][name] == second["test"][name]
    thresholds = [json.loads((each / "detector.json").read_bytes())["thresholds"] for each in (run, other)]
    assert thresholds[0] == pytest.approx(thresholds[1], abs=10 * tolerance)


def test_an_interrupted_detector_resumes_to_the_same_weights_and_thresholds(
    calls, tuning, alone, tmp_path, monkeypatch, capsys
):
    arguments, batch, steps = arguments_for(calls, tuning, tmp_path), Tuning.batch, count()
    with monkeypatch.context() as patch:
        patch.setattr(
            Tuning, "batch", lambda *a: (next(steps) == 2 and os.kill(os.getpid(), signal.SIGINT)) or batch(*a)
        )
        with pytest.raises(SystemExit, match="130"):
            main(arguments)
    main(arguments)
    assert "Resuming at step 3 of" in capsys.readouterr().err
    assert_same_detector(tmp_path / "run", alone, 0)


def test_two_processes_train_the_detector_that_one_does(calls, tuning, alone, tmp_path):
    arguments = arguments_for(calls, replace(tuning, hardware=Hardware(accelerator="cpu", devices=2)), tmp_path)
    (script := tmp_path / "main.py").write_text("from sonar_cls.cli import main; main()")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    done = subprocess.run([sys.executable, *launcher, script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_same_detector(tmp_path / "run", alone, 1e-3)
