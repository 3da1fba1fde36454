"""The benchmark's own arithmetic. Speed targets are checked by running it, not here."""

import floor
import pytest
import speed
import torch


def test_peak_memory_counts_what_is_held_at_once():
    def step():
        torch.empty(10**6)  # freed before the next two
        return torch.empty(10**6), torch.empty(500_000)

    assert speed.peak_megabytes(step, "cpu") == pytest.approx(6)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "autocast"])
def test_every_contender_agrees_with_the_baseline_and_is_measured(kernel, precision):
    found = speed.contenders((4, 50, 96, 4), kernel.device, precision, compiled=False)
    results = speed.measure(found, kernel.device, graphs=kernel.device == "cuda", repeats=1)
    kernels = ["kernel", *[speed.CAST_FIRST] * (precision == "autocast")]
    assert list(results) == ["baseline", "torch path", "torch path, padded", *kernels, "products", "copy"]
    assert results["copy"].peak_mb == 0
    assert results["torch path"].peak_mb >= 4 * 50 * 96 * 2 / 1e6  # the gradient of x


def test_under_autocast_the_kernel_is_timed_on_fp32_and_on_a_cast_to_bf16(kernel):
    found = speed.contenders((2, 20, 96, 4), kernel.device, "autocast", compiled=False)
    assert found["kernel"].forward().dtype == torch.float32
    assert found[speed.CAST_FIRST].forward().dtype == torch.bfloat16
    assert found[speed.CAST_FIRST].both()[0].dtype == torch.float32  # so the cast back is timed too


@pytest.mark.parametrize("tokens", [5, 700], ids=["plain", "shortcut"])
def test_the_floors_products_are_the_layers_three(tokens):
    x, projection = torch.randn(2, tokens, 768), torch.eye(4, 768)
    projected, grad_x, grad_projection = floor.products(x, projection).both()
    torch.testing.assert_close(projected, x.flatten(0, 1)[:, :4])
    torch.testing.assert_close(grad_projection, grad_x[:, :4].T @ x.flatten(0, 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("baseline", "products", "copy", "met"), [(90, 1, 1, True), (89, 7, 1, True), (89, 1, 7, True), (89, 6, 6, False)]
)
def test_the_cpu_target_is_nine_times_the_baseline_or_near_the_larger_floor(baseline, products, copy, met):
    ms = {"baseline": baseline, "torch path": 10, "products": products, "copy": copy}
    assert [verdict for _, verdict in speed.verdicts(ms, speed.SHAPES[0], "CPU", "float32")] == [met]


def test_a_gpu_run_says_whether_casting_pays_and_which_targets_are_missed():
    ms = {"baseline": 12, "torch path": 2, "kernel": 3, speed.CAST_FIRST: 4, "products": 1, "copy": 2}
    assert speed.verdicts(ms, speed.SHAPES[0], "eager", "autocast") == [
        ("kernel is 4.00x the baseline and takes 1.50x the floor (copy)", None),
        ("kernel is 0.67x the torch path; target 1.0x", False),
        ("casting x to bf16 first is 0.75x as fast as leaving it fp32", None),
    ]
