"""CPU time to audit annotated recordings in many folders, at two sizes. Ten times the folders may cost 12 times.

Each folder has two generated recordings, named as in every other folder, and a CSV that marks a call in each.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import audiofeat
import numpy as np
from sonar_cls import audit
from sonar_cls.data.annotations.recordings import read_recordings

RATE = 2000
MOST_GROWTH = 12


def write_folders(root: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for number in range(count):
        (folder := root / f"site{number}").mkdir(parents=True)
        for name in ("dawn.wav", "dusk.wav"):
            audiofeat.write_wav(folder / name, random.uniform(-0.1, 0.1, 3 * RATE), RATE)
        (folder / "calls.csv").write_text("file,start,end,label\ndawn.wav,1,2,call\ndusk.wav,0.5,1.5,call\n")
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folders", type=int, default=3000)
    count = parser.parse_args().folders
    growths = []
    with tempfile.TemporaryDirectory() as folder:
        roots = [write_folders(Path(folder, str(size)), size) for size in (count // 10, count)]
        for name, job in {"reading": read_recordings, "whole audit": partial(audit, task="detect")}.items():
            times: list[list[float]] = [[], []]
            for _ in range(3):
                for root, taken in zip(roots, times, strict=True):
                    start = time.process_time()
                    job(root)
                    taken.append(time.process_time() - start)
            small, large = map(min, times)
            growths.append(large / small)
            print(f"{name}: {small:.2f} s for {count // 10:,}, {large:.2f} s for {count:,}: {large / small:.1f} times")
    sys.exit(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    main()
