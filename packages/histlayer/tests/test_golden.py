"""Outputs and gradients of the authors' own layer, where the shared folder is beside the repository."""

from pathlib import Path

import numpy as np
import pytest
import torch
from cases import NAMES, assert_close, run
from conftest import Backend
from histlayer import cpu_path

FILES = sorted((Path(__file__).parents[4] / "shared" / "golden" / "histogram").glob("*.npz"))
MISSING = pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared/golden/histogram"))


@pytest.mark.parametrize("path", FILES or [MISSING], ids=lambda path: path and path.stem)
def test_outputs_and_gradients_match_the_authors_layer_in_fp32(backend, path):
    check(backend, path)


@pytest.mark.parametrize("path", FILES or [MISSING], ids=lambda path: path and path.stem)
def test_the_cpu_shortcut_matches_the_authors_layer(path, monkeypatch):
    monkeypatch.setattr(cpu_path, "SMALLEST_BYTES", 0)
    check(Backend("torch", "cpu"), path)


def check(backend, path):
    with np.load(path) as stored:
        golden = {name: torch.from_numpy(values) for name, values in stored.items()}
    inputs = [golden[name].float() for name in ("x", "projection", "centers", "widths")]
    windows = golden["y"].shape[1] // len(golden["centers"])
    results = run(backend, inputs, golden["grad_y"], windows=windows, eps=float(golden["eps"]))
    assert_close(results, [golden[name] for name in NAMES], 1e-4)
