"""Writes the CSV of ESC-10 (K. Piczak, CC BY 3.0). One fold tests, the one before it validates, and the rest train."""

import argparse
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods.experiment.files import write_table

RATE = 16000


def loudest(path, seconds):
    energy, length = np.cumsum(audiofeat.read_audio(path, RATE).astype(float) ** 2), round(seconds * RATE)
    start = round(int(np.argmax(energy[length:] - energy[:-length])) / RATE, 2)
    return start, round(start + seconds, 2)


def write_manifest(folder, csv, test_fold=5, seconds=None):
    parts = {test_fold: "test", (test_fold - 2) % 5 + 1: "validation"}
    rows = []
    for path in sorted(folder.resolve().glob("*/*.ogg")):
        fold, source, _ = path.stem.split("-")
        span = loudest(path, seconds) if seconds else (None, None)
        rows.append([str(path), path.parent.name.partition(" - ")[2], parts.get(int(fold), "train"), source, *span])
    if not rows:
        raise SystemExit(f"{folder} holds no class folders of .ogg clips")
    write_table(csv, ["path", "label", "split", "recording", "start", "end"], rows)
    return csv


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help='holds "001 - Dog bark/<fold>-<source>-<take>.ogg" and so on')
    parser.add_argument("csv", type=Path)
    parser.add_argument("--test_fold", type=int, default=5, choices=range(1, 6))
    parser.add_argument("--loudest", type=float, help="list only each clip's loudest stretch of this many seconds")
    arguments = parser.parse_args()
    write_manifest(arguments.folder, arguments.csv, arguments.test_fold, arguments.loudest)
