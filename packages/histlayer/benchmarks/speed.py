"""Time and peak memory of the histogram layer, forward and backward, on one CPU thread or on a GPU.

All gradients are computed, that of x too. Backward is "both" less "forward", and memory is the most that one step's new
tensors hold at once. The baseline's final `expand` is not timed, since every contender's caller pays for its gradient
alike. The padded items have from all the tokens down to half of them. The floor is the slower of the three products (on
a CPU, each by the faster of BLAS and the layer's own routine) and plain copies of the bytes of x.

On a GPU each shape, and one more that fits no cache, is timed eagerly and under CUDA graphs. "bfloat16" is a model that
was converted to bf16. "autocast" has fp32 inputs and weights, as HPT gets from a LayerNorm in mixed precision.
"""

import argparse
import itertools
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from floor import Contender, Step, copy, products
from histlayer import HistogramLayer, cpu_projection
from histlayer.kernel import program
from torch import Tensor
from two_convolutions import TwoConvolutions

# (batch, tokens, features, bins): DeepShip and ShipsEar at 16 and 4 bins, VTUAD, 10 s AudioSet clips.
SHAPES = [(64, 182, 768, 16), (64, 182, 768, 4), (256, 62, 768, 16), (12, 1214, 768, 16)]
BANDWIDTH_SHAPE = (256, 1214, 768, 16)  # too large for any cache
GPU_CALLS = 20  # per timing, so that the wait for the GPU at its end counts for little
AUTOCAST = "autocast"  # fp32 x and weights under bf16 autocast, as HPT gets them from a LayerNorm
CAST_FIRST = "kernel, x cast to bf16"
CPU_SPEED_UP, CPU_OVER_FLOOR = 9.0, 1.5  # either one meets the target


class Result(NamedTuple):
    forward_ms: float
    both_ms: float
    peak_mb: float


def contenders(shape: tuple[int, ...], device: str, precision: str, compiled: bool) -> dict[str, Contender]:
    """Every way to compute the same histograms from the same weights, each checked against the baseline."""
    batch, tokens, features, bins = shape
    dtype = torch.float32 if precision == AUTOCAST else getattr(torch, precision)
    torch.manual_seed(0)
    x = torch.randn(batch, tokens, features, device=device, dtype=dtype, requires_grad=True)
    baseline = TwoConvolutions(features, bins, features // bins).to(device, dtype)
    with torch.no_grad():
        expected = baseline.histograms(x)

    def training(function: Callable[[Tensor], Tensor], module: torch.nn.Module, unpadded: int = batch) -> Contender:
        def forward() -> Tensor:
            if precision != AUTOCAST:
                return function(x)
            with torch.autocast(device, torch.bfloat16, cache_enabled=False):  # CUDA graphs cannot hold the cache
                return function(x)

        y = forward().detach()
        error = (y - expected)[:unpadded].abs().max() / expected.abs().max()
        if not error < (0.01 if precision == "float32" else 0.1):  # cuDNN may run the baseline in TF32
            raise SystemExit(f"error: {function} differs from the baseline by {error:.1e} of the largest value.")
        inputs, grad_y = [x, *module.parameters()], torch.randn_like(y)
        return Contender(forward, lambda: torch.autograd.grad(forward(), inputs, grad_y))

    def layer_on(backend: str) -> HistogramLayer:
        layer = HistogramLayer(features, bins, backend=backend).to(device, dtype)
        layer.load_state_dict(baseline.state_dict())
        return layer

    # The baseline's last step, the expand, is left out: its gradient is a sum that every contender's caller pays alike.
    found = {"baseline": training(baseline.histograms, baseline)}
    if compiled:
        torch.compiler.reset()
        found["compiled baseline"] = training(torch.compile(baseline.histograms, dynamic=False), baseline)
    layer, lengths = layer_on("torch"), tokens - torch.arange(batch, device=device) * tokens // (2 * batch)
    found["torch path"] = training(layer, layer)
    found["torch path, padded"] = training(lambda x: layer(x, lengths), layer, unpadded=1)
    if device == program.DEVICE_TYPE:
        kernel = layer_on("cuda")
        found["kernel"] = training(kernel, kernel)
        if precision == AUTOCAST:
            found[CAST_FIRST] = training(lambda x: kernel(x.bfloat16()), kernel)
    return found | {"products": products(x.detach(), layer.projection.detach()), "copy": copy(x.detach())}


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
    """The best times, with the contenders taking turns so that a busy moment slows them alike."""
    steps = {(name, part): step for name, contender in found.items() for part, step in enumerate(contender)}
    for step in steps.values():
        step()
    peaks = {name: peak_megabytes(contender.both, device) for name, contender in found.items()}
    if graphs:
        steps = {key: captured(step) for key, step in steps.items()}
    rounds = [{key: milliseconds(step, device) for key, step in steps.items()} for _ in range(repeats)]
    best = {key: min(times[key] for times in rounds) for key in steps}
    return {name: Result(best[name, 0], best[name, 1], peaks[name]) for name in found}


def gpu_targets(shape: tuple[int, ...], mode: str, precision: str) -> list[tuple[str, float]]:
    """(rival, the least that the rival's time divided by the kernel's may be)."""
    if mode == "eager":
        return [("torch path", 1.0)]
    if precision != "bfloat16":
        return []
    return [("copy", 0.7)] if shape == BANDWIDTH_SHAPE else [("baseline", 5.0), ("compiled baseline", 1.5)]


def verdicts(ms: dict[str, float], shape: tuple[int, ...], mode: str, precision: str) -> list[tuple[str, bool | None]]:
    """Findings from the times of both passes, each with whether its target is met; None if it has none."""
    ours, floor = "torch path" if mode == "CPU" else "kernel", max("products", "copy", key=ms.__getitem__)
    speed_up, over_floor = ms["baseline"] / ms[ours], ms[ours] / ms[floor]
    summary = f"{ours} is {speed_up:.2f}x the baseline and takes {over_floor:.2f}x the floor ({floor})"
    if mode == "CPU" and precision == "float32":
        met = speed_up >= CPU_SPEED_UP or over_floor <= CPU_OVER_FLOOR
        return [(f"{summary}; target {CPU_SPEED_UP}x or {CPU_OVER_FLOOR}x", met)]
    found: list[tuple[str, bool | None]] = [(summary, None)]
    for rival, least in [] if mode == "CPU" else gpu_targets(shape, mode, precision):
        if rival in ms:
            ratio = ms[rival] / ms[ours]
            found.append((f"kernel is {ratio:.2f}x the {rival}; target {least}x", ratio >= least))
    if CAST_FIRST in ms:
        found.append((f"casting x to bf16 first is {ms[ours] / ms[CAST_FIRST]:.2f}x as fast as leaving it fp32", None))
    return found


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
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16", AUTOCAST],
        help="default: float32 on a CPU; bfloat16, then fp32 under bf16 autocast, on a GPU",
    )
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile of the baseline")
    options = parser.parse_args()
    device, on_gpu = options.device, options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. Use --device cpu.")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1.")
    precisions = [options.dtype] if options.dtype else ["bfloat16", AUTOCAST] if on_gpu else ["float32"]
    torch.set_num_threads(1)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the memory profiler would log every start and stop

    print(f"{hardware(device)}; torch {torch.__version__}; best of {options.repeats}.")
    if not on_gpu:
        print("The kernel needs a GPU and is left out.")
    print("\n| shape, bins | precision | mode | contender | forward ms | backward ms | both ms | speed-up | peak MB |")
    print("|---|---|---|---|--:|--:|--:|--:|--:|")
    lines, missed, digits = [], False, 3 if on_gpu else 1
    for shape, precision in itertools.product([*SHAPES, BANDWIDTH_SHAPE] if on_gpu else SHAPES, precisions):
        found, label = contenders(shape, device, precision, not options.no_compile), "{} x {} x {}, {}".format(*shape)
        for mode in ["eager", "graph"] if on_gpu else ["CPU"]:
            results = measure(found, device, mode == "graph", options.repeats)
            for name, (forward, both, peak) in results.items():
                times = [f"{ms:.{digits}f}" for ms in (forward, both - forward, both)]
                speed_up = f"{results['baseline'].both_ms / both:.1f}x"
                print("|", " | ".join([label, precision, mode, name, *times, speed_up, f"{peak:.0f}"]), "|", flush=True)
            for text, met in verdicts(
                {name: result.both_ms for name, result in results.items()}, shape, mode, precision
            ):
                missed |= met is False
                lines.append(f"{label}, {precision}, {mode}: {text}" + {True: " met", False: " MISSED", None: ""}[met])
    print("", *lines, sep="\n")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
