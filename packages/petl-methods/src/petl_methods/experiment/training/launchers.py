"""Who starts the processes of a run on several devices, and which of them this is."""

import os
from typing import Literal

from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware


def launcher_of(hardware: Hardware) -> Literal["self", "srun", "torchrun", "unknown"]:
    """Refuses a job whose processes do not match `hardware`, which would hang or leave devices idle."""
    devices, nodes = hardware.devices, hardware.nodes
    if devices * nodes == 1:
        return "self"  # Whatever job is around it: each task of a SLURM job may be a run of its own.
    asked = f"hardware.devices {devices} on hardware.nodes {nodes} needs {devices * nodes} processes"
    if "TORCHELASTIC_RUN_ID" in os.environ:
        if (started := int(os.environ["WORLD_SIZE"])) != devices * nodes:
            raise InputError(
                f"{asked}, but torchrun started {started}. Give it --nnodes {nodes} --nproc-per-node {devices}."
            )
        return "torchrun"
    if "SLURM_NTASKS" not in os.environ:
        return "unknown"
    tasks = int(os.environ["SLURM_NTASKS"])
    # An interactive shell is one process, however many tasks its allocation has. Lightning goes by these names too.
    if (tasks == 1 and nodes == 1) or os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive"):
        return "self"
    if tasks != devices * nodes or os.environ.get("SLURM_NTASKS_PER_NODE") != str(devices):
        raise InputError(
            f"{asked}, {devices} to a node, and this SLURM job has {tasks} task(s) with --ntasks-per-node "
            f"{os.environ.get('SLURM_NTASKS_PER_NODE', 'unset')}. Use srun --nodes {nodes} --ntasks-per-node {devices}."
        )
    return "srun"


def local_rank(hardware: Hardware) -> int | None:
    """This process's place on its node, if a launcher has given it one. The one that starts the others has none."""
    rank = os.environ.get("SLURM_LOCALID" if launcher_of(hardware) == "srun" else "LOCAL_RANK")
    return None if rank is None else int(rank)
