"""What a first run on a GPU or a cluster meets, with torch's answers and the job's variables made up."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
import toy_tasks
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement, cards, fit
from toy_tasks import CPU, RECIPE, Tuning, timeless

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100"]


@pytest.fixture
def job(monkeypatch):
    return lambda **variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.fixture
def gpus(monkeypatch):
    def install(capability=(9, 0), built_for=CUDA_13):
        answers = {"is_available": True, "device_count": 4, "get_device_name": "Card", "set_device": None}
        for name, answer in (answers | {"get_device_capability": capability, "get_arch_list": built_for}).items():
            monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=answer))

    return install


@pytest.fixture
def unseen_gpu(monkeypatch, tmp_path):
    def install(driver, cuda):
        (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'NVIDIA RTX 4090, {driver}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    cards._installed_card.cache_clear()
    yield install
    cards._installed_card.cache_clear()


@pytest.mark.parametrize(
    ("capability", "built_for", "advice"),
    [((7, 0), CUDA_13, r"capability 7\.0.*CUDA 12\.6"), ((12, 0), CUDA_13, "a newer CUDA")],
)
def test_a_card_that_torch_has_no_kernels_for_is_refused_with_the_build_to_install(gpus, capability, built_for, advice):
    gpus(capability, built_for)
    with pytest.raises(InputError, match=advice):
        Placement.of(Hardware())
    assert Placement.of(CPU).device.type == "cpu"


@pytest.mark.parametrize(
    ("capability", "built_for", "bf16"),
    [
        ((7, 0), ["sm_70", "sm_90"], False),
        ((8, 9), CUDA_13, True),
        ((9, 0), ["sm_90a"], True),
        ((12, 0), ["sm_90", "compute_90"], True),
        ((9, 4), ["gfx942"], True),
    ],
)
def test_a_card_that_can_run_the_builds_kernels_is_used(gpus, capability, built_for, bf16):
    gpus(capability, built_for)
    assert Placement.of(Hardware()) == Placement(torch.device("cuda"), bf16=False, steps_in_bf16=bf16)
    assert Placement.of(Hardware(precision="bf16")).bf16


def test_a_model_trained_in_bf16_on_a_recent_card_gives_its_results_in_exact_fp32(monkeypatch, request):
    recent = Placement(torch.device("cpu"), bf16=False, steps_in_bf16=True)
    monkeypatch.setattr(Placement, "of", lambda _: recent)
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    task, seen = Tuning(), set()
    frozen, validate = task.model[0].weight.clone(), task.validate

    def validate_as_the_tasks_do():
        with recent.evaluating(task.model):
            seen.add(task.model(task.inputs).dtype)
            return validate()

    task.validate = validate_as_the_tasks_do
    fit(task, RECIPE, CPU, None)
    assert seen == {torch.bfloat16}
    first, _, last = task.model
    with recent.evaluating(task.model):
        assert torch.equal(task.model(task.inputs), last(torch.nn.functional.linear(task.inputs, frozen, first.bias)))
        assert task.model(task.inputs).dtype == torch.float32
        assert torch.backends.cuda.matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for nvidia-smi is a shell script")
@pytest.mark.parametrize(
    ("driver", "cuda", "advice"),
    [
        ("580.65.06", None, "built for CPUs only. Install a CUDA build"),
        ("550.54.15", "13.0", "needs 580 or later. Update the driver, or install a CUDA 12 build"),
        ("580.65.06", "13.0", "Check CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_gpu_that_torch_cannot_see_is_announced_with_the_remedy(unseen_gpu, job, caplog, driver, cuda, advice):
    unseen_gpu(driver, cuda)
    assert Placement.of(Hardware()).device.type == "cpu"
    assert "Running on the CPU" in caplog.text
    assert advice in caplog.text
    with pytest.raises(InputError, match=advice):
        Placement.of(Hardware(accelerator="cuda"))
    caplog.clear()
    Placement.of(CPU)
    job(CUDA_VISIBLE_DEVICES="")
    Placement.of(Hardware())
    assert caplog.text == ""


@pytest.mark.parametrize(
    "variables",
    [
        {"LOCAL_RANK": 2},
        {"LOCAL_RANK": 2, "TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": 4},
        {"LOCAL_RANK": 2, "SLURM_NTASKS": 1, "SLURM_LOCALID": 0},
        {"SLURM_LOCALID": 2, "SLURM_NTASKS": 4, "SLURM_NTASKS_PER_NODE": 4},
    ],
    ids=["lightning", "torchrun", "one slurm task", "srun"],
)
def test_a_process_knows_its_own_gpu_before_training_and_a_run_on_one_ignores_the_job(gpus, job, variables):
    gpus()
    job(**variables)
    assert Placement.of(Hardware()).device == torch.device("cuda")
    assert Placement.of(Hardware(devices=4)).device == torch.device("cuda", 2)
    torch.cuda.set_device.assert_called_once_with(torch.device("cuda", 2))


@pytest.mark.parametrize(
    ("variables", "nodes", "advice"),
    [
        ({"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 2}, 1, "4 processes.*has 2 task.*--ntasks-per-node 4"),
        ({"SLURM_NTASKS": 4}, 1, "unset.*--ntasks-per-node 4"),
        ({"SLURM_NTASKS": 1}, 2, "8 processes.*srun --nodes 2"),
        ({"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": 2}, 1, "torchrun started 2.*--nproc-per-node 4"),
        ({}, 2, "8 processes, but this job has 4"),
    ],
)
def test_a_job_with_other_processes_than_were_asked_for_is_refused(job, variables, nodes, advice):
    job(**variables)
    with pytest.raises(InputError, match=advice):
        fit(Tuning(), RECIPE, replace(CPU, devices=4, nodes=nodes), None)


def test_errors_name_settings_and_no_flag(gpus):
    gpus()
    with pytest.raises(InputError, match=r"torch sees 4\. Change hardware\.devices or hardware\.accelerator"):
        Placement.of(Hardware(devices=8))


TWO_PROCESSES = """
import json, os, signal, sys
from dataclasses import replace
from functools import partial
from pathlib import Path
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from petl_methods.experiment.training import TaskData, TaskModule, fit
from toy_tasks import CPU, RECIPE, Tuning

def interrupt_the_second(trainer, *_):
    if trainer.global_rank == 1 and trainer.global_step == 3:
        os.kill(os.getpid(), signal.SIGTERM)

two, path = replace(CPU, devices=2), Path("resume.pt")
try:
    fit(Tuning(0), RECIPE, two, path, callbacks=[LambdaCallback(on_train_batch_start=interrupt_the_second)])
except KeyboardInterrupt:
    saved = torch.load(path)["progress"]["step"]
curves = fit(Tuning(0), RECIPE, replace(two, accumulate=2), path).curves
del os.environ["SLURM_NTASKS"]
task = Tuning(0)
trainer = Trainer(accelerator="cpu", devices=2, max_epochs=5, enable_progress_bar=False)
trainer.fit(TaskModule(task, RECIPE), TaskData(task, RECIPE))
if trainer.is_global_zero:
    own = trainer.callback_metrics["validation_loss"].item()
    Path("found.json").write_text(json.dumps([torch.distributed.get_world_size(), saved, curves, own]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_slurm_job_of_one_task_uses_both_devices_resumes_and_gives_one_devices_results(tmp_path):
    (tmp_path / "main.py").write_text(TWO_PROCESSES)
    slurm = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0", "SLURM_JOB_NAME": "a"}
    path = os.pathsep.join([str(Path(toy_tasks.__file__).parent), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | slurm | {"PYTHONPATH": path}
    done = subprocess.run(
        [sys.executable, "main.py"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    processes, saved, curves, own_trainers_loss = json.loads((tmp_path / "found.json").read_text())
    alone = fit(Tuning(0), RECIPE, CPU, None).curves
    assert (processes, saved) == (2, 4)
    assert timeless(curves) == [pytest.approx(row, rel=1e-5) for row in timeless(alone)]
    assert own_trainers_loss == pytest.approx(alone[-1]["validation_loss"], rel=1e-5)
