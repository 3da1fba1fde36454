"""Time and peak memory of the histogram layer, forward and backward, on one CPU thread or on a GPU."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from histlayer import HistogramLayer, cpu_projection
from torch import Tensor
from two_convolutions import TwoConvolutions

# (batch, tokens, features, bins): DeepShip and ShipsEar at 16 and 4 bins, VTUAD, 10 s AudioSet clips.
SHAPES = [(64, 182, 768, 16), (64, 182, 768, 4), (256, 62, 768, 16), (12, 1214, 768, 16)]
BANDWIDTH_SHAPE = (256, 1214, 768, 16)  # too large for any cache
GPU_CALLS = 20  # per timing, so that the wait for the GPU at its end counts for little

Step = Callable[[], object]


class Contender(NamedTuple):
    forward: Step
    both: Step


class Result(NamedTuple):
    forward_ms: float
    both_ms: float
    peak_mb: float


def contenders(shape: tuple[int, ...], device: str, dtype: torch.dtype, compiled: bool) -> dict[str, Contender]:
    """Every way to compute the same histograms from the same weights, each checked against the baseline."""
    batch, tokens, features, bins = shape
    torch.manual_seed(0)
    x = torch.randn(batch, tokens, features, device=device, dtype=dtype, requires_grad=True)
    grad_y = torch.randn(batch, features, device=device, dtype=dtype)
    baseline = TwoConvolutions(features, bins, features // bins).to(device, dtype)
    with torch.no_grad():
        expected = baseline.histograms(x)

    def training(function: Callable[[Tensor], Tensor], module: torch.nn.Module) -> Contender:
        error = (function(x).detach() - expected).abs().max() / expected.abs().max()
        if not error < (0.01 if dtype == torch.float32 else 0.1):  # cuDNN may run the baseline in TF32
            raise SystemExit(f"error: {function} differs from the baseline by {error:.1e} of the largest value.")
        inputs = [x, *module.parameters()]
        return Contender(lambda: function(x), lambda: torch.autograd.grad(function(x), inputs, grad_y))

    # The baseline's last step, the expand, is left out: its gradient is a sum that every contender's caller pays alike.
    found = {"baseline": training(baseline.histograms, baseline)}
    if compiled:
        torch.compiler.reset()
        found["compiled baseline"] = training(torch.compile(baseline.histograms, dynamic=False), baseline)
    for name, backend in [("torch path", "torch"), ("kernel", "cuda")][: 2 if device == "cuda" else 1]:
        layer = HistogramLayer(features, bins, backend=backend).to(device, dtype)
        layer.load_state_dict(baseline.state_dict())
        found[name] = training(layer, layer)

    # Forward must move the bytes of x once, as copying half of it does, and backward twice.
    source = x.detach().flatten()
    target, half = torch.zeros_like(source), len(source) // 2
    found["copy"] = Contender(
        lambda: target[:half].copy_(source[:half]), lambda: (target[:half].copy_(source[:half]), target.copy_(source))
    )
    return found


def captured(step: Step) -> Step:
    """`step` as a CUDA graph."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def milliseconds(step: Step, device: str) -> float:
    if device == "cpu":
        start = time.process_time()
        step()
        return 1e3 * (time.process_time() - start)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(GPU_CALLS):
        step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start) / GPU_CALLS


def peak_megabytes(step: Step, device: str) -> float:
    """The most that tensors made by `step` hold at once, its results included."""
    if device == "cuda":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    cpu_projection.spare.clear()  # so that the buffer which it recycles is counted
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    changes = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return float(torch.tensor([0] + [size for _, size in changes]).cumsum(0).max()) / 1e6


def measure(found: dict[str, Contender], device: str, graphs: bool, repeats: int) -> dict[str, Result]:
    """Medians, with the contenders taking turns so that a busy moment slows them alike."""
    steps = {(name, part): step for name, contender in found.items() for part, step in enumerate(contender)}
    for step in steps.values():
        step()
    peaks = {name: peak_megabytes(contender.both, device) for name, contender in found.items()}
    if graphs:
        steps = {key: captured(step) for key, step in steps.items()}
    rounds = [{key: milliseconds(step, device) for key, step in steps.items()} for _ in range(repeats)]
    median = {key: statistics.median(times[key] for times in rounds) for key in steps}
    return {name: Result(median[name, 0], median[name, 1], peaks[name]) for name in found}


def targets(shape: tuple[int, ...], mode: str, dtype: torch.dtype) -> list[tuple[str, str, float]]:
    """(ours, rival, the least that the rival's time divided by ours may be)."""
    if mode == "CPU":
        return [("torch path", "baseline", 4.0)] if dtype == torch.float32 else []
    if mode == "eager":
        return [("kernel", "torch path", 1.0)]
    if dtype != torch.bfloat16:
        return []
    if shape == BANDWIDTH_SHAPE:
        return [("kernel", "copy", 0.7)]
    return [("kernel", "baseline", 5.0), ("kernel", "compiled baseline", 1.5)]


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.processor())}, one thread"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Exits with 1 if a speed target is missed.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="default: bfloat16 on a GPU")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile of the baseline")
    options = parser.parse_args()
    device, on_gpu = options.device, options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. Use --device cpu.")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1.")
    dtype = getattr(torch, options.dtype or ("bfloat16" if on_gpu else "float32"))
    torch.set_num_threads(1)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the memory profiler would log every start and stop

    print(f"{hardware(device)}; torch {torch.__version__}; {dtype}; medians of {options.repeats}.")
    if not on_gpu:
        print("The kernel needs a GPU and is left out.")
    print("\n| shape, bins | mode | contender | forward ms | backward ms | both ms | speed-up | peak MB |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    verdicts, missed, digits = [], False, 3 if on_gpu else 1
    for shape in [*SHAPES, BANDWIDTH_SHAPE] if on_gpu else SHAPES:
        found, label = contenders(shape, device, dtype, not options.no_compile), "{} x {} x {}, {}".format(*shape)
        for mode in ["eager", "graph"] if on_gpu else ["CPU"]:
            results = measure(found, device, mode == "graph", options.repeats)
            for name, (forward, both, peak) in results.items():
                times = " | ".join(f"{ms:.{digits}f}" for ms in (forward, both - forward, both))
                speed_up = results["baseline"].both_ms / both
                print(f"| {label} | {mode} | {name} | {times} | {speed_up:.1f}x | {peak:.0f} |", flush=True)
            for ours, rival, least in targets(shape, mode, dtype):
                if rival in results:
                    ratio = results[rival].both_ms / results[ours].both_ms
                    missed |= ratio < least
                    verdict = "met" if ratio >= least else "MISSED"
                    verdicts.append(f"{label}, {mode}: {ours} is {ratio:.2f}x the {rival}; target {least}x {verdict}")
    print("", *verdicts, sep="\n")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
