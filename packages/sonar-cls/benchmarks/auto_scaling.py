"""Time and peak memory of `method auto` at ten times the segments, and of a linear probe on a second split.

The audio is synthetic, and the backbone tiny and random, so that it hides no growth.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

RATE, SECONDS, PER_FILE = 4000, 0.5, 250


def write_corpus(folder, segments):
    random, times = np.random.default_rng(0), np.arange(round(RATE * SECONDS * PER_FILE)) / RATE
    for number in range(segments // PER_FILE):
        (folder / str(number % 4)).mkdir(parents=True, exist_ok=True)
        tone = 0.02 * np.sin(2 * np.pi * (300 + 200 * (number % 4)) * random.uniform(0.9, 1.1) * times)
        soundfile.write(
            folder / str(number % 4) / f"{random.bytes(6).hex()}.wav", tone + random.normal(0, 0.1, len(times)), RATE
        )
    return folder


def measure(data, out, seed, **settings):
    """CPU seconds after the imports, peak megabytes, the segments that a backbone ran on, and the model."""
    import audiofeat
    import sonar_cls

    audiofeat.load_backbone(settings["backbone"])
    run, counted, train = audiofeat.Backbone._embedded, [], sonar_cls.train
    audiofeat.Backbone._embedded = lambda self, features, *rest: (
        counted.append(len(features)) or run(self, features, *rest)
    )
    began, split = time.process_time(), sonar_cls.SplitSettings(seed=seed)
    metrics = train(data, out, sonar_cls.TrainSettings(segment_seconds=SECONDS, split=split, **settings))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    # Every run tries its network on one silent segment first.
    return time.process_time() - began, peak, sum(counted) - 1, metrics["backbone"].rpartition("/")[2]


def in_new_process(*arguments, **settings):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return "{:.0f} CPU s, {:.0f} MB, {:,} segments through a backbone, {}".format(
            *pool.submit(measure, *arguments, **settings).result()
        )


if __name__ == "__main__":
    from audiofeat.testing import write_tiny_backbone, write_tiny_whisper

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=100_000)
    largest = parser.parse_args().segments
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        os.environ["AUDIOFEAT_CACHE"] = str(work / "store")
        whisper, ast = str(write_tiny_whisper(work / "whisper")), str(write_tiny_backbone(work / "ast"))
        for size in (largest // 10, largest):
            data = write_corpus(work / f"data-{size}", size)
            # So many epochs that no tuning fits the budget, at either size.
            result = in_new_process(data, work / f"auto-{size}", 0, method="auto", backbone=whisper, epochs=10**4)
            print(f"auto, {size:,} segments: {result}", flush=True)
            # Whatever was chosen, this is the final fit with the backbone.
            result = in_new_process(data, work / f"frozen-{size}", 0, method="linear", refit=True, backbone=whisper)
            print(f"its frozen readout, {size:,} segments: {result}", flush=True)
        for seed in (0, 1):
            probe = {"method": "linear", "backbone": ast, "epochs": 1, "hop_seconds": 5}
            result = in_new_process(work / f"data-{largest // 10}", work / f"linear-{seed}", seed, **probe)
            print(f"linear probe, split {seed}: {result}", flush=True)
