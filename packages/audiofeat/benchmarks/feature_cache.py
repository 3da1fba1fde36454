"""Speed of feature extraction, and how building and reading the cache grow with the data.

The audio is synthetic: noise, as 32 kHz float WAV. Each case runs in a new process on one thread and is timed in CPU
seconds (`time.process_time`), imports aside. The cases are interleaved and the best round of each is kept. Memory is
the peak of the process's anonymous pages, so mapped files are left out; reading it needs Linux.
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

RATE = 32000
# Label, files, seconds in each, front end, segment seconds.
CASES = [
    ("30 min in 6 files", 6, 300, "paper", 5),
    ("5 h in 60 files", 60, 300, "paper", 5),
    ("5 h in 1 file", 1, 18000, "paper", 5),
    ("30 min in 6 files", 6, 300, "kaldi", 5),
    ("30 min in 1,800 files", 1800, 1, "paper", 1),
]


def write_noise(folder, files, seconds):
    folder.mkdir()
    second = 0.1 * np.random.default_rng(0).standard_normal(RATE, np.float32) + 0.03
    for index in range(files):
        with soundfile.SoundFile(folder / f"{index}.wav", "w", RATE, 1, "FLOAT") as file:
            for _ in range(seconds):
                file.write(second)


def watch_memory(readings):
    while True:
        readings.append(int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024)
        time.sleep(0.05)


def measure(folder, cache, front_end, segment_seconds):
    import torch
    from audiofeat import Clip, FeatureSettings, cached_features, find_audio

    torch.set_num_threads(1)
    clips = [Clip(path) for path in find_audio(folder)]
    settings = FeatureSettings(front_end, segment_seconds=segment_seconds)
    readings = []
    threading.Thread(target=watch_memory, args=(readings,), daemon=True).start()
    times = [time.process_time()]
    for _ in range(2):
        features = cached_features(clips, settings, cache_dir=cache, workers=1)
        times.append(time.process_time())
    for batch in torch.randperm(len(features)).split(64):
        features[batch]
    times.append(time.process_time())
    shutil.rmtree(cache)
    return [*np.diff(times), max(readings)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    rounds = parser.parse_args().rounds
    results = {case: [] for case in CASES}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(rounds):
            for case in CASES:
                write_noise(audio := Path(scratch, "audio"), *case[1:3])
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    results[case].append(pool.submit(measure, audio, Path(scratch, "cache"), *case[3:]).result())
                shutil.rmtree(audio)
    best = [np.min(results[case], axis=0) for case in CASES]
    print("| audio | front end | first run | x real time | second run | shuffled read | memory |")
    print("|---|---|---|---|---|---|---|")
    for (label, files, seconds, front_end, _), (first, second, read, memory) in zip(CASES, best, strict=True):
        print(
            f"| {label} | {front_end} | {first:.2f} s | {files * seconds / first:,.0f} "
            f"| {second * 1e3:.0f} ms | {read * 1e3:.0f} ms | {memory:.0f} MB |"
        )
    for case, large in zip(CASES[1:3], best[1:3], strict=True):
        print(f"{case[0]}: {large[0] / best[0][0]:.1f}x the time and {large[3] / best[0][3]:.2f}x the memory of 30 min")


if __name__ == "__main__":
    main()
