"""Whether a call goes to the kernel: the rule of what it covers, and the verdict on each compiled variant."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from histlayer.kernel import program, self_check

INDEX_LIMIT = 2**30  # tokens and windows are counted in 32 bits, with room to spare; offsets have 64

faults: dict[tuple[program.Variant, torch.device], str] = {}
warned: set[str] = set()


def use_kernel(
    x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor, windows: int, binning: str, required: bool
) -> bool:
    """False sends the call to the torch path. With `required`, that is an error instead."""
    if reason := not_covered(x, projection, centers, widths, windows):
        if required:
            raise ValueError(f'backend="cuda" {reason}. Use backend="auto" or "torch".')
        return False
    return variant_works(x.dtype, projection.dtype, program.warps_for(x.shape[2]), binning, x.device, required)


def not_covered(x: Tensor, projection: Tensor, centers: Tensor, widths: Tensor, windows: int) -> str:
    """What the kernel needs that this call lacks; empty if nothing."""
    items, tokens, features = x.shape
    if x.device.type != program.DEVICE_TYPE or torch.version.hip:
        return "needs x on an NVIDIA GPU"
    if x.dtype not in program.C_TYPES or projection.dtype not in program.C_TYPES:
        return "needs float32, float16 or bfloat16"
    if not projection.dtype == centers.dtype == widths.dtype:
        return "needs one dtype for projection, centers and widths"
    if projection.shape[0] > program.MAX_BINS:
        return f"covers at most {program.MAX_BINS} bins"
    if features % 8 or features > program.MAX_WARPS * program.SLICE:
        return f"needs a multiple of 8 features, at most {program.MAX_WARPS * program.SLICE}"
    if items == 0:
        return "needs at least one item"
    if items * tokens > INDEX_LIMIT or items * windows > INDEX_LIMIT or tokens * windows > INDEX_LIMIT:
        return "needs the product of any two of batch, tokens and windows to be at most 2**30"
    if torch._C._are_functorch_transforms_active():
        return "does not run under torch.func transforms"
    return ""


@torch.compiler.assume_constant_result
def variant_works(
    element: torch.dtype, parameter: torch.dtype, warps: int, binning: str, device: torch.device, required: bool
) -> bool:
    # An exported program should run without histlayer. Asked here, untraced: torch 2.11 traces it as always true.
    if not required and torch.compiler.is_exporting():
        return False
    key = (program.Variant(element, parameter, warps, binning), device)
    if key in faults:
        fault = faults[key]
    elif torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        fault = "it cannot be compiled and checked during CUDA graph capture; run the layer once before capturing"
    else:
        # A new thread has none of the caller's modes: inference, autocast, tracing, checkpointing's saved-tensor hooks.
        # It starts on GPU 0, where CuPy would leave a context behind unless the thread is moved first.
        index = -1 if device.index is None else device.index
        with ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(index,)) as thread:
            fault = faults[key] = thread.submit(find_fault, *key).result()
    if fault and required:
        raise RuntimeError(f"histlayer's CUDA kernel cannot be used: {fault}.")
    if fault and fault not in warned:
        warned.add(fault)
        warnings.warn(f"histlayer is using its torch path, not its CUDA kernel: {fault}.", RuntimeWarning, stacklevel=2)
    return not fault


def find_fault(variant: program.Variant, device: torch.device) -> str:
    try:
        return self_check.disagreement(variant, device)
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install histlayer's cuda13 or cuda12 extra, to match torch's CUDA"
    except torch.OutOfMemoryError:
        raise  # not the kernel's fault, so not to be remembered
    except Exception as error:  # CuPy's compiler, driver and loader errors share no base class
        return f"compiling or launching it failed ({type(error).__name__}: {error})"
