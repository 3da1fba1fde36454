import shutil
import sys
from typing import NamedTuple

import pytest
import torch
from emulation import Emulator
from histlayer.kernel import program


class Backend(NamedTuple):
    name: str
    device: str


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def emulator(monkeypatch):
    """Makes the CPU the kernel's device. Everything above CuPy is the real code."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("running the CUDA source on the CPU needs Linux and g++ 12 or later")
    pretend_gpu = Emulator()
    monkeypatch.setattr(program, "DEVICE_TYPE", "cpu")
    monkeypatch.setattr(program, "load", pretend_gpu.load)
    # This fills torch.empty with NaN, so that any output that a kernel leaves unwritten shows.
    torch.use_deterministic_algorithms(True)
    yield pretend_gpu
    torch.use_deterministic_algorithms(False)


def chosen(request):
    name, device = request.param.split("-")
    if device == "emulated":
        request.getfixturevalue("emulator")
    return Backend("torch" if name == "torch" else "cuda", "cuda" if device == "gpu" else "cpu")


KERNELS = ["kernel-emulated", pytest.param("kernel-gpu", marks=pytest.mark.gpu)]


@pytest.fixture(params=KERNELS)
def kernel(request):
    return chosen(request)


@pytest.fixture(params=["torch-cpu", pytest.param("torch-gpu", marks=pytest.mark.gpu), *KERNELS])
def backend(request):
    return chosen(request)
