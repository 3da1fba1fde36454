"""Runs histogram.cu on the CPU under a sanitizer, in place of histlayer.kernel.program.Program.

It needs Linux and g++ 12 or later. Each CUDA thread is a fiber, and the grids and arguments come from the real
launcher. It rejects misaligned loads and WMMA operands, mistyped arguments, barriers that some threads miss, and lanes
that disagree in a WMMA call. Unwritten memory reads as NaN.
"""

import ctypes
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch
from histlayer.kernel import program

HERE = Path(__file__).parent
BUILDS = tempfile.TemporaryDirectory(prefix="histlayer-emulation-")
COMPILER = ["g++", "-std=c++17", "-g1", "-fno-strict-aliasing"]
SANITIZERS = {
    "address": ["-fsanitize=address,alignment,bounds,integer-divide-by-zero,signed-integer-overflow"],
    "thread": ["-fsanitize=thread"],
}
ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0",
}
SPARSE_BYTES = 1 << 30  # items further apart than this travel one by one


class KernelFault(Exception):
    """A sanitizer, or one of the emulator's own rules, stopped a launch."""


@cache
def scheduler(sanitizer):
    target = Path(BUILDS.name) / f"scheduler-{sanitizer}.o"
    races = ["-DFIND_RACES"] if sanitizer == "thread" else []
    subprocess.run([*COMPILER, "-O2", *races, "-c", HERE / "scheduler.cpp", "-o", target], check=True)
    return target


@cache
def build(source, sanitizer, architecture):
    folder = Path(tempfile.mkdtemp(dir=BUILDS.name))
    for header in ("cuda_bf16.h", "cuda_fp16.h", "cuda_pipeline_primitives.h", "mma.h"):
        (folder / header).touch()
    (folder / "kernels.cpp").write_text(f'#include "cuda_on_cpu.h"\n#line 1\n{source}\n#include "one_launch.h"\n')
    options = [*SANITIZERS[sanitizer], "-fno-sanitize-recover=all", "-fsanitize-sections=cuda_shared"]
    options += ["-O0", f"-D__CUDA_ARCH__={architecture}0", f"-I{folder}", f"-I{HERE}"]
    subprocess.run(
        [*COMPILER, *options, folder / "kernels.cpp", scheduler(sanitizer), "-o", folder / "run"], check=True
    )
    return folder / "run"


def extent(tensor):
    """Bytes from a tensor's first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size() if tensor.numel() else 0


def serialised(argument, c_value):
    """What CuPy would copy to the GPU, with the memory behind it if it is a pointer."""
    if argument is not None and not isinstance(argument, torch.Tensor):
        return f"value {c_value.dtype} 1 {c_value.nbytes} 0 0\n".encode() + c_value.tobytes()
    assert c_value.nbytes == ctypes.sizeof(ctypes.c_void_p)
    if not (address := int(c_value)):
        return b"pointer null 0 0 0 0\n"
    pieces, size, stride = 1, extent(argument), argument.stride(0) * argument.element_size()
    if stride > SPARSE_BYTES:
        pieces, size = len(argument), extent(argument[0])
    header = f"pointer {str(argument.dtype).removeprefix('torch.')} {pieces} {size} {stride} {address % 64}\n"
    return header.encode() + b"".join(ctypes.string_at(address + piece * stride, size) for piece in range(pieces))


@dataclass
class Emulator:
    """A pretend GPU. Tests set its fields, and read `launches`: (kernel, arguments) for each."""

    sanitizer: str = "address"
    architecture: int = 90
    resident_blocks: int = 3
    reversed: bool = False  # the order of blocks, warps and lanes
    rewrite: object = str  # applied to the source
    removed: int = -1
    launches: list = field(default_factory=list)

    def load(self, variant, device):
        return EmulatedProgram(self, variant)


class EmulatedProgram:
    def __init__(self, emulator, variant):
        self.emulator, self.threads = emulator, 32 * variant.warps
        self.resident_blocks = dict.fromkeys(program.KERNELS, emulator.resident_blocks)
        self.executable = build(emulator.rewrite(variant.source()), emulator.sanitizer, emulator.architecture)

    def launch(self, name, blocks, threads, *arguments):
        self.emulator.launches.append((name, arguments))
        options = (name, blocks, threads, int(self.emulator.reversed), self.emulator.removed)
        message = b"".join(map(serialised, arguments, program.as_c_values(arguments)))
        command = [self.executable, *map(str, options)]
        run = subprocess.run(command, input=message, capture_output=True, env=ENVIRONMENT, timeout=120)
        if run.returncode:
            raise KernelFault(f"{name} ended with {run.returncode}:\n{run.stderr.decode()[:3000]}")
        position = 0
        for argument, written in zip(arguments, run.stdout[-len(arguments) :], strict=True):
            if written:
                ctypes.memmove(argument.data_ptr(), run.stdout[position:], extent(argument))
                position += extent(argument)
