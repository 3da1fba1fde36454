"""What it costs to add one file to a stored corpus, and to stream a large store. Needs Linux.

The audio is synthetic noise, in 16-bit WAV files at 32 kHz, and the large store's rows are made up. Times are CPU
seconds on one thread (`time.process_time`). Ends with an error if one more file costs a tenth of the first build.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from audiofeat import Clip, FeatureSettings, list_store
from audiofeat.store.cache import cached_rows

RATE = 32000
ROW_VALUES = 4608
BLOCK_ROWS = 4096


def timed(function, *arguments, **options):
    begun = time.process_time()
    return function(*arguments, **options), time.process_time() - begun


def growth(scratch, files, seconds):
    from audiofeat import cached_features

    noise = 0.1 * np.random.default_rng(0).standard_normal(seconds * RATE)
    clips = [Clip(scratch / f"{index}.wav") for index in range(files + 2)]
    for clip in clips:
        soundfile.write(clip.path, noise, RATE)
    settings = FeatureSettings(segment_seconds=seconds)
    cached_features([clips.pop()], settings, cache_dir=scratch / "warm-up")
    requests = {
        f"first build of {files:,} files": clips[:-1],
        "one more file": clips,
        "a shuffled half": [clips[index] for index in np.random.default_rng(0).permutation(files)[::2]],
    }
    print(f"| files of {seconds} s | time | share of the first | on disk |\n|---|---|---|---|")
    times = []
    for label, wanted in requests.items():
        times.append(timed(cached_features, wanted, settings, cache_dir=scratch / "store", workers=1)[1])
        [entry] = list_store(cache_dir=scratch / "store").entries
        print(f"| {label} | {times[-1]:.2f} s | {times[-1] / times[0]:.1%} | {entry.bytes / 1e6:.2f} MB |")
    return times[1] / times[0]


def large_entry(scratch, count):
    clips = [Clip(scratch / f"{index}.wav") for index in range(count)]
    row = np.ones(ROW_VALUES, np.float32)
    return cached_rows("rows", {}, clips, lambda _: [(0.0, row)], cache_dir=scratch, workers=1, progress=False)


def one_by_one(scratch, count):
    """Milliseconds for each call, in the first tenth and in the last."""
    rows, times = [(float(start), np.ones(8, np.float32)) for start in range(100)], []
    for index in range(count):
        clips, options = [Clip(scratch / f"{index}.wav")], {"cache_dir": scratch, "workers": 1, "progress": False}
        times.append(1000 * timed(cached_rows, "one by one", {}, clips, lambda _: rows, **options)[1])
    return np.mean(times[: count // 10]), np.mean(times[-count // 10 :])


def build_large(scratch, count):
    return timed(large_entry, scratch, count)[1]


def stream_large(scratch, count):
    entry, opening = timed(large_entry, scratch, count)
    blocks = [slice(first, first + BLOCK_ROWS) for first in range(0, count, BLOCK_ROWS)]
    total, streaming = timed(sum, (entry.take(block)[:, 0].sum(dtype=float) for block in blocks))
    assert total == count
    status = Path("/proc/self/status").read_text()
    return opening, streaming, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=1, help="Of each file. The shorter, the harder the test.")
    parser.add_argument("--rows", type=int, default=175_000, help="Of 18 kB and a clip each, in the large store.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        share = growth(Path(scratch), options.files, options.seconds)
        first, last = one_by_one(Path(scratch), 4 * options.files)
        print(f"\n{4 * options.files:,} calls for one new file each: {first:.1f} ms at first, {last:.1f} ms at last")
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        writing = pool.submit(build_large, Path(scratch), options.rows).result()
        opening, streaming, memory = pool.submit(stream_large, Path(scratch), options.rows).result()
        print(
            f"\n{options.rows:,} clips, {options.rows * ROW_VALUES * 4 / 1e9:.1f} GB in "
            f"{len(list(Path(scratch).rglob('*.rows')))} packs: written in {writing:.1f} s, opened in {opening:.1f} s "
            f"and streamed in {streaming:.1f} s, with a peak of {memory / 1e6:.0f} MB, mapped pages included"
        )
    if share >= 0.1:
        sys.exit(f"One more file cost {share:.0%} of the first build.")


if __name__ == "__main__":
    main()
