"""Whole training runs on synthetic noise and random weights, on one CPU thread (Linux).

  scale   building the cache and one epoch on a tiny backbone, for 30 minutes of audio and for 5 hours
  probe   20 epochs of a linear probe on cached embeddings, against running the backbone in every epoch

Each run has a process of its own. Times are CPU seconds after the imports; memory leaves mapped files aside.
"""

import os
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile
import torch
from audiofeat.testing import write_tiny_backbone
from sonar_cls import Augmentation, Hardware, TrainSettings, train

RATE = 32000


def write_noise(folder, files, seconds):
    random = np.random.default_rng(0)
    for index in range(files):
        (label := folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(label / f"{index}.wav", random.integers(-3000, 3000, seconds * RATE, np.int16), RATE)
    return folder


def cost_of_run(data, settings):
    torch.set_num_threads(1)
    peak = 0

    def watch():
        nonlocal peak
        while True:
            peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AUDIOFEAT_CACHE"] = f"{scratch}/cache"
        start = time.process_time()
        train(data, f"{scratch}/run", settings)
        return time.process_time() - start, peak / 1024


def compare(runs):
    first = None
    for name, arguments in runs.items():
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            seconds, megabytes = pool.submit(cost_of_run, *arguments).result()
        first = first or (seconds, megabytes)
        print(f"{name:<28}{seconds:7.1f} s {seconds / first[0]:5.1f}x {megabytes:7.0f} MB {megabytes / first[1]:5.2f}x")


def main():
    imports = [
        "sonar_cls.workflows.training",
        "audiofeat.backbones.spectrogram",
        "audiofeat.store.features",
        "datasets",
    ]
    get_context("forkserver").set_forkserver_preload(imports)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny = TrainSettings(
            method="hpt-gated",
            front_end="paper",
            backbone=str(write_tiny_backbone(folder / "tiny")),
            epochs=1,
            batch_size=64,
            hardware=Hardware(accelerator="cpu"),
        )
        sizes = {"30 minutes": 30, "5 hours": 300}
        compare({size: (write_noise(folder / size, files, 60), tiny) for size, files in sizes.items()})

        small = str(write_tiny_backbone(folder / "small", width=384, blocks=12))
        probe = replace(tiny, method="linear", backbone=small, patch_stride=14, epochs=20, batch_size=16)
        # Too little patchout to drop a patch, but enough to rule cached embeddings out.
        plain = replace(probe, augment=Augmentation(patchout=1e-9))
        data = write_noise(folder / "short", 20, 25)
        compare({"probe on cached embeddings": (data, probe), "backbone in every epoch": (data, plain)})


if __name__ == "__main__":
    main()
