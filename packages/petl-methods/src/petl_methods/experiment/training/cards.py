"""Whether this build of torch can use the machine's NVIDIA GPU, and what to install if it cannot."""

import functools
import os
import re
import shutil
import subprocess

import torch

_BUILDS = "https://pytorch.org/get-started/locally"


@functools.cache
def _installed_card() -> tuple[str, str] | None:
    """The first GPU's name and driver, which torch cannot tell when it cannot use them."""
    if (program := shutil.which("nvidia-smi")) is None:
        return None
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = listing.partition("\n")[0].rpartition(",")
    return (name.strip(), driver.strip()) if name else None


def why_unseen() -> str | None:
    """Why torch sees no GPU although the machine has one. None if it has none, or it is hidden on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (card := _installed_card()) is None:
        return None
    name, driver = card
    if torch.version.cuda is None:
        return (
            f"this machine has a GPU ({name}), but torch {torch.__version__} is built for CPUs only. "
            f"Install a CUDA build from {_BUILDS}."
        )
    major = int(torch.version.cuda.partition(".")[0])
    needed = {12: 525, 13: 580}.get(major)
    if needed is not None and int(driver.partition(".")[0]) < needed:
        other_build = f", or install a CUDA {major - 1} build of torch from {_BUILDS}" if major > 12 else ""
        return (
            f"the driver of this machine's GPU ({name}) is {driver}, and torch's CUDA {torch.version.cuda} needs "
            f"{needed} or later. Update the driver{other_build}."
        )
    return (
        f"this machine has a GPU ({name}, driver {driver}), but torch's CUDA {torch.version.cuda} cannot open it. "
        "Check CUDA_VISIBLE_DEVICES, and that the job or container was given a GPU."
    )


def why_unusable() -> str | None:
    """Why the current GPU would fail at its first kernel, if it would."""
    built = [
        (match[1], divmod(int(match[2]), 10))
        for architecture in torch.cuda.get_arch_list()
        if (match := re.match(r"(sm|compute)_(\d+)", architecture))
    ]
    card = torch.cuda.get_device_capability()
    # Machine code runs on later cards of its own generation, and PTX on all later cards. AMD's builds list neither.
    if not built or any(level <= card and (kind == "compute" or level[0] == card[0]) for kind, level in built):
        return None
    is_old = all(card < level for _, level in built)
    remedy = "a build for CUDA 12.6 or earlier" if is_old else "a build for a newer CUDA"
    return (
        f"torch {torch.__version__} has no kernels for this GPU ({torch.cuda.get_device_name()}, compute capability "
        f"{card[0]}.{card[1]}). Install {remedy} from {_BUILDS}, or set hardware.accelerator to cpu."
    )
