"""What NVRTC makes of the source for each architecture. This needs CuPy, but no GPU or driver."""

import itertools
import re

import pytest
import torch
from histlayer.binning import BINNINGS
from histlayer.kernel import program

nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")

ADDED_BY_CUPY = ["-ftz=true", "--device-as-default-execution-space"]
STATIC_SHARED_BYTES = 48 << 10
REGISTERS_PER_MULTIPROCESSOR = 1 << 16
REPORT = (
    r"properties for (\w+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
    r".*Used (\d+) registers.* (\d+) bytes smem"
)


def builds():
    """Each architecture and dtype at the paper's width, and at another with the other settings taking turns."""
    turns = zip(itertools.cycle([8, 1, 3, 4, 2, 5, 7]), itertools.cycle([*BINNINGS, "gaussian"]))
    for architecture, dtype in itertools.product([75, 80, 90, 120], program.C_TYPES):
        for variant in (dtype, torch.float32, 6, "gaussian"), (dtype, dtype, *next(turns)):
            name = "-".join(str(part).removeprefix("torch.") for part in variant)
            yield pytest.param(architecture, program.Variant(*variant), id=f"sm_{architecture}-{name}")


def compiled(variant, architecture):
    """The compiler's log, and each kernel's PTX."""
    handle = nvrtc.createProgram(variant.source(), "histogram.cu", [], [])
    options = [f"-arch=sm_{architecture}", "--ptxas-options=-v", *ADDED_BY_CUPY, *program.compile_options()]
    try:
        nvrtc.compileProgram(handle, options)
        entries = nvrtc.getPTX(handle).decode().split(".entry ")[1:]
        return nvrtc.getProgramLog(handle), {entry.partition("(")[0]: entry for entry in entries}
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(handle))
    finally:
        nvrtc.destroyProgram(handle)


@pytest.mark.parametrize(("architecture", "variant"), list(builds()))
def test_it_compiles_without_spills_to_wide_loads_and_tensor_core_instructions(architecture, variant, monkeypatch):
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")  # with a driver, a cached build would come with no report
    log, ptx = compiled(variant, architecture)
    assert "warning" not in log
    usage = {name: [int(number) for number in numbers] for name, *numbers in re.findall(REPORT, log)}
    assert set(usage) == set(ptx) == set(program.KERNELS)
    for name, (stack, spilled, _, shared) in usage.items():
        assert (stack, spilled) == (0, 0), name
        assert shared <= STATIC_SHARED_BYTES, name
        assert not re.search(r"\b(atom|red)\.", ptx[name]), f"{name} would not repeat"

    tensor_cores = variant.element == torch.float16 or (variant.element == torch.bfloat16 and architecture >= 80)
    for name in ("project_tokens", "backpropagate"):
        assert ("wmma.mma.sync" in ptx[name]) == tensor_cores, name
        if tensor_cores and variant.warps == 6:
            assert 2 * 192 * usage[name][2] <= REGISTERS_PER_MULTIPROCESSOR, f"two blocks of {name} must fit"
        if tensor_cores and architecture >= 80:
            assert re.search(r"cp\.async\.cg\.shared\.global .*, 16;", ptx[name]), name
        elif tensor_cores or variant.element == torch.float32:
            assert len(re.findall(r"ld\.global\.nc\.v(?:4\.[buf]32|2\.[bu]64)", ptx[name])) >= 16, name
