"""Peak memory and CPU time of `evaluate` on synthetic tables: one class, a call a second, in files of an hour."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

PER_FILE = 3600


def write_tables(folder, events):
    """A file a day. The detector finds nine calls in ten, and makes up one for every five."""
    random, marks, found = np.random.default_rng(0), [], []
    (folder / "audio").mkdir()
    for day, first in enumerate(range(0, events, PER_FILE)):
        name = f"{datetime(2024, 1, 1) + timedelta(days=day):%Y%m%d_%H%M%S}.wav"
        soundfile.write(folder / "audio" / name, random.normal(0, 0.1, 500 * PER_FILE), 500, "PCM_U8")
        for start in range(min(PER_FILE, events - first)):
            marks.append((name, start, start + 0.4, "call"))
            found += [(name, start + 0.05, start + 0.45, "call", random.beta(4, 1))] * (random.random() < 0.9)
            found += [(name, start + 0.55, start + 0.95, "call", random.beta(1, 2))] * (random.random() < 0.2)
    for path, rows in ((folder / "audio" / "calls.csv", marks), (folder / "found.csv", found)):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("file", "start", "end", "label", "score")[: len(rows[0])], *rows])
    return len(found)


def measure(events):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        detections = write_tables(folder, events)
        arguments = ["evaluate", folder / "found.csv", folder / "audio", "--out", folder / "out"]
        command = [sys.executable, "-c", "from sonar_cls.cli import main; main()", *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        scores = json.loads((folder / "out" / "metrics.json").read_bytes())["test"]
    print(
        f"{scores['events']:,} events, {detections:,} detections, recall {scores['recall']:.3f}: "
        f"{usage.ru_maxrss / 1024:,.0f} MB, {usage.ru_utime + usage.ru_stime:.1f} CPU seconds"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100, 50_000, 200_000])
    for count in parser.parse_args().events:
        measure(count)
