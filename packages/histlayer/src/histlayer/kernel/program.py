"""One variant of histogram.cu: its source, and compiling and launching it through CuPy."""

from functools import cache
from importlib import resources, util
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from histlayer.binning import BINNINGS

DEVICE_TYPE = "cuda"
C_TYPES = {torch.float32: "float", torch.float16: "__half", torch.bfloat16: "__nv_bfloat16"}
KERNELS = ("project_tokens", "pool_bins", "backpropagate", "sum_blocks")

# These four are fixed in histogram.cu.
TILE = 16
MAX_BINS = 16
SLICE = 128
SUMMING_THREADS = 256
# A ninth warp's scratch space would pass the 48 KB of shared memory that every GPU grants unasked.
MAX_WARPS = 8

Argument = Tensor | int | float | None


class Variant(NamedTuple):
    """What is fixed at compile time.

    That is the dtypes, the binning, and the width rounded up to 128. NVRTC compiles each on first use, and CuPy keeps
    the result on disk. Half precision uses tensor cores through WMMA (bf16 from sm_80), and fp32 plain arithmetic,
    never TF32. Shared memory stays under 48 KB a block. Launches go to torch's current stream and never wait for the
    GPU.
    """

    element: torch.dtype
    parameter: torch.dtype
    warps: int
    binning: str

    def source(self) -> str:
        binning = BINNINGS[self.binning]
        macros = {
            "ELEMENT": C_TYPES[self.element],
            "PARAMETER": C_TYPES[self.parameter],
            "WARPS": self.warps,
            "RESPONSE": binning.CUDA_RESPONSE,
            "SLOPE": binning.CUDA_SLOPE,
        }
        prelude = "".join(f"#define HISTOGRAM_{name} {value}\n" for name, value in macros.items())
        return prelude + resources.files("histlayer.kernel").joinpath("histogram.cu").read_text(encoding="utf-8")


def warps_for(features: int) -> int:
    # A search, not a division, so that torch.compile gets a plain int from a symbolic size.
    for warps in range(1, MAX_WARPS):
        if features <= warps * SLICE:
            return warps
    return MAX_WARPS


def compile_options() -> tuple[str, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory("cudart")]
    # mma.h needs crt/mma.h. The cuda13 extra and full toolkits have it; of torch's own wheels only Triton's does.
    if (triton := util.find_spec("triton")) and triton.origin:
        folders.append(Path(triton.origin).parent / "backends" / "nvidia" / "include")
    return ("--std=c++17", *(f"-I{folder}" for folder in folders if folder))


def as_c_values(arguments: tuple[Argument, ...]) -> tuple[Any, ...]:
    """CuPy copies each argument's bytes unchecked: pointers, long long and float are all that the kernels take."""
    import numpy as np

    def convert(argument: Argument) -> Any:
        if isinstance(argument, int):
            return np.int64(argument)
        if isinstance(argument, float):
            return np.float32(argument)
        return np.uint64(0 if argument is None else argument.data_ptr())

    return tuple(map(convert, arguments))


class Program:
    """A variant compiled for one GPU. `resident_blocks[name]` is how many of a tile kernel's blocks it runs at once."""

    def __init__(self, variant: Variant, device: torch.device) -> None:
        import cupy

        self.cupy, self.device, self.threads = cupy, device, 32 * variant.warps
        multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count
        with cupy.cuda.Device(device.index):
            module = cupy.RawModule(code=variant.source(), options=compile_options())
            self.kernels = {name: module.get_function(name) for name in KERNELS}
            occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            self.resident_blocks = {
                name: multiprocessors * occupancy(self.kernels[name].kernel.ptr, self.threads, 0)
                for name in ("project_tokens", "backpropagate")
            }

    def launch(self, name: str, blocks: int, threads: int, *arguments: Argument) -> None:
        cuda = self.cupy.cuda
        with cuda.Device(self.device.index), cuda.Stream.from_external(torch.cuda.current_stream(self.device)):
            self.kernels[name]((blocks,), (threads,), as_c_values(arguments))


@cache
def load(variant: Variant, device: torch.device) -> Program:
    return Program(variant, device)
