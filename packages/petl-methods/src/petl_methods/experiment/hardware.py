"""Where and how a model runs. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from petl_methods.experiment.settings import require_positive


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where and how a model runs.

    Args:
        accelerator: "auto" takes a CUDA GPU if there is one.
        devices: GPUs, or CPU processes, on each node. The batch is divided among them.
        nodes: Machines, under torchrun or SLURM.
        precision: "auto" gives results in fp32, the same on any device, and trains in bf16 on GPUs that have it.
        accumulate: Pieces into which each device cuts its share of a batch, to save memory.
        gradient_checkpointing: Recompute each block in the backward pass, to save memory.
        compile: "fuse" is torch.compile; "graphs" adds CUDA graphs. Both start slowly, so they pay on long runs.
        checkpoint_seconds: How often the state needed to resume is saved.
    """

    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    devices: int = 1
    nodes: int = 1
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    accumulate: int = 1
    gradient_checkpointing: bool = False
    compile: Literal["none", "fuse", "graphs"] = "none"
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        require_positive(self, "devices", "nodes", "accumulate")
