"""CPU time to audit a CSV whose rows have a start and no end, at two sizes. Ten times the rows may cost 15 times.

Each row is a recording of its own in one generated file, which has a second of noise for each row.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import audiofeat
import numpy as np
from sonar_cls import audit
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.linking import linked

RATE = 8000
MOST_GROWTH = 15


def write_table(folder: Path, rows: int) -> Path:
    audiofeat.write_wav(folder / f"{rows}.wav", np.random.default_rng(0).uniform(-0.1, 0.1, rows * RATE), RATE)
    lines = (f"{rows}.wav,{'ab'[row % 2]},call{row},{row}" for row in range(rows))
    (table := folder / f"{rows}.csv").write_text("\n".join(["path,label,recording,start", *lines]))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    rows = parser.parse_args().rows
    jobs = {"read and link": lambda table: linked(read_corpus(table), by_group=False), "whole audit": audit}
    growths = []
    with tempfile.TemporaryDirectory() as folder:
        tables = [write_table(Path(folder), size) for size in (rows // 10, rows)]
        for name, job in jobs.items():
            times: list[list[float]] = [[], []]
            for _ in range(3):
                for table, taken in zip(tables, times, strict=True):
                    start = time.process_time()
                    job(table)
                    taken.append(time.process_time() - start)
            small, large = map(min, times)
            growths.append(large / small)
            print(
                f"{name}: {small:.3f} s for {rows // 10:,} rows, {large:.3f} s for {rows:,}: {large / small:.1f} times"
            )
    sys.exit(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    main()
