"""The benchmark's own arithmetic. Speed targets are checked by running it, not here."""

import pytest
import speed
import torch


def test_peak_memory_counts_what_is_held_at_once():
    def step():
        torch.empty(10**6)  # freed before the next two
        return torch.empty(10**6), torch.empty(500_000)

    assert speed.peak_megabytes(step, "cpu") == pytest.approx(6)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_contender_agrees_with_the_baseline_and_is_measured(device):
    found = speed.contenders((4, 50, 96, 4), device, torch.float32, compiled=False)
    results = speed.measure(found, device, graphs=device == "cuda", repeats=1)
    assert list(results) == ["baseline", "torch path", *["kernel"] * (device == "cuda"), "copy"]
    assert results["copy"].peak_mb == 0
    assert results["torch path"].peak_mb >= 4 * 50 * 96 * 4 / 1e6  # the gradient of x
