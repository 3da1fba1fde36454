"""A survey of many files on one core and on more, by the clock and as a whole command (Linux, on an idle machine)."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def timed(cores, *arguments):
    """Seconds, and the peak MB of all its processes together, in which memory that they share counts once."""
    program = [sys.executable, "-c", "from sonar_cls.cli import main; main()", *map(str, arguments)]
    settings = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        program, stdout=subprocess.DEVNULL, env=settings, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    while True:
        try:
            status = process.wait(2)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
    if status:
        sys.exit("the command failed")
    return time.perf_counter() - began, peak / 2**20


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="a detector or a classifier")
parser.add_argument("recordings", type=Path, nargs="+", help="they are copied until there are enough")
parser.add_argument("--files", type=int, default=96)
options = parser.parse_args()
task = json.loads((options.run / "metrics.json").read_bytes()).get("task", "classify")
command, cores, seconds = {"classify": "predict", "detect": "detect"}[task], sorted(os.sched_getaffinity(0)), []
with tempfile.TemporaryDirectory() as name:
    (audio := Path(name, "audio")).mkdir()
    for index in range(options.files):
        source = options.recordings[index % len(options.recordings)]
        shutil.copy(source, audio / f"{index}{source.suffix}")
    for used in (cores[:1], cores):
        spent, peak = timed(used, command, options.run, audio, "--out", Path(name, str(len(used)), "out.csv"))
        seconds.append(spent)
        shutil.rmtree(Path(name, str(len(used)), "tokens"), ignore_errors=True)  # Or the next would read them.
        print(f"{command} on {len(used)} core(s): {spent:.1f} s, {peak:,.0f} MB", flush=True)
    is_same = Path(name, "1", "out.csv").read_bytes() == Path(name, str(len(cores)), "out.csv").read_bytes()
    print(f"{seconds[0] / seconds[1]:.2f} times as fast; the tables are {'the same' if is_same else 'DIFFERENT'}")
