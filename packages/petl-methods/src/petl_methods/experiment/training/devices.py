"""Placing a model on a device, and evaluating on it across processes."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as distributed
from torch import nn

from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training.cards import why_unseen, why_unusable
from petl_methods.experiment.training.launchers import local_rank

logger = logging.getLogger(__name__)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Placement:
    """The device and precision that `Hardware` comes to on this machine.

    Attributes:
        bf16: Whether results are computed in bf16. Only on request, since it moves probabilities by up to 0.1.
        steps_in_bf16: Whether training steps are.
    """

    device: torch.device
    bf16: bool
    steps_in_bf16: bool = False

    @classmethod
    def of(cls, hardware: Hardware) -> "Placement":
        """Refuses hardware that cannot work. In a run on several GPUs, selects this process's own."""
        index = local_rank(hardware)
        asked = hardware.precision == "bf16"
        cpu = cls(torch.device("cpu"), asked, asked)
        if hardware.accelerator == "cpu":
            return cpu
        if not torch.cuda.is_available():
            reason = why_unseen()
            if hardware.accelerator == "auto":
                if reason:
                    logger.warning("Running on the CPU: %s", reason)
                return cpu
            if reason:
                raise InputError(reason)
        if torch.cuda.device_count() < hardware.devices:
            raise InputError(
                f"{hardware.devices} CUDA GPU(s) asked for, but torch sees {torch.cuda.device_count()}. "
                "Change hardware.devices or hardware.accelerator."
            )
        device = torch.device("cuda")
        if hardware.devices > 1 and index is not None:
            device = torch.device("cuda", index)
            torch.cuda.set_device(device)  # Before any call below opens the first GPU in every process.
        if reason := why_unusable():
            raise InputError(reason)
        # is_bf16_supported() also counts emulation, which is slower than fp32.
        native = torch.cuda.get_device_capability()[0] >= 8
        return cls(device, asked, asked or (hardware.precision == "auto" and native))

    def describe(self) -> str:
        threads = torch.get_num_threads()
        name = torch.cuda.get_device_name() if self.device.type == "cuda" else f"CPU, {threads} thread(s)"
        precision = "bf16" if self.bf16 else "fp32" + " with training steps in bf16" * self.steps_in_bf16
        return f"{name}, {precision}"

    @contextmanager
    def evaluating(self, model: nn.Module) -> Iterator[None]:
        """Eval mode at this precision, without gradients."""
        modes = [(module, module.training) for module in model.modules()]
        model.to(self.device).eval()
        try:
            # A validation in the midst of `fit` meets its rounded weights.
            bf16 = self.bf16 or any(tensor.dtype == torch.bfloat16 for tensor in model.parameters())
            precision = torch.autocast(self.device.type, torch.bfloat16, bf16)
            with memory_advice(), unplanned_attention(), without_tf32(), torch.no_grad(), precision:
                yield
        finally:
            for module, training in modes:
                module.training = training

    @contextmanager
    def rounded_frozen_weights(self, model: nn.Module) -> Iterator[None]:
        """For steps in bf16, rounds frozen linear layers once, where autocast would round them at every step."""
        # Autocast does not round an embedding, so one that is tied to a linear layer stays as it is.
        tied = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
        weights = [module.weight for module in model.modules() if self.steps_in_bf16 and isinstance(module, nn.Linear)]
        exact = {each: each.data.cpu() for each in weights if not each.requires_grad and id(each) not in tied}
        for weight in exact:
            weight.data = weight.data.bfloat16()
        try:
            yield
        finally:
            for weight, values in exact.items():
                weight.data = values.to(weight.device)

    def peak_memory_bytes(self) -> int | None:
        """The most GPU memory allocated or, on a CPU, the process's peak resident size (unknown on Windows)."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated()
        if sys.platform == "win32":
            return None
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU ran out of memory. Raise hardware.accumulate (same results), set "
            "hardware.gradient_checkpointing (same results, slower), or lower batch_size."
        ) from error


@contextmanager
def unplanned_attention() -> Iterator[None]:
    """Leaves attention to the other back ends: cuDNN's plans each new shape, and captions bring thousands."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Recent GPUs round the fp32 operands of convolutions to ten bits by default, and of products on request."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv]  # type: ignore[attr-defined]
    before = [each.fp32_precision for each in backends]
    for each in backends:
        each.fp32_precision = "ieee"
    try:
        yield
    finally:
        for each, precision in zip(backends, before, strict=True):
            each.fp32_precision = precision


def rank_and_world() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def map_batches(items: np.ndarray, batch_size: int, compute: Callable[[np.ndarray], ResultT]) -> list[ResultT]:
    """`compute` of each batch of `items`, in order, on every process. Its results must be on the CPU.

    Processes take whole batches in turn, so each item counts once and meets the same batch as in a single process.
    """
    rank, world = rank_and_world()
    starts = range(0, len(items), batch_size)
    mine = [compute(items[start : start + batch_size]) for start in starts[rank::world]]
    if world == 1:
        return mine
    everyone: list[Any] = [None] * world
    distributed.all_gather_object(everyone, mine)
    return [everyone[index % world][index // world] for index in range(len(starts))]
