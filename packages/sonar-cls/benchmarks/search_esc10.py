"""How many of the top 20 are right when ESC-10 (K. Piczak, CC BY 3.0) is searched by five clips of one class.

The examples, and the other clips that were cut from their source recordings, are not counted.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import sonar_cls

EXAMPLES, TOP = 5, 20


def source(path):
    return Path(path).stem.split("-")[1]


def precision(folder, examples):
    hits = sonar_cls.search(folder, examples, top=100)
    sources = set(map(source, examples))
    others = dict.fromkeys(Path(hit.path) for hit in hits if source(hit.path) not in sources)
    return sum(path.parent.name == examples[0].parent.name for path in list(others)[:TOP]) / TOP


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help='holds "001 - Dog bark/<fold>-<source>-<take>.ogg" and so on')
    parser.add_argument("--draws", type=int, default=5, help="sets of examples per class")
    arguments = parser.parse_args()
    random, rows, seconds = np.random.default_rng(0), [], []
    for kind in sorted(path for path in arguments.folder.iterdir() if path.is_dir()):
        clips, row = sorted(kind.glob("*.ogg")), []
        for _ in range(arguments.draws):
            began = time.process_time()
            row.append(precision(arguments.folder, list(random.choice(clips, EXAMPLES, replace=False))))
            seconds.append(time.process_time() - began)
        rows.append(row)
        print(f"{kind.name:24} {np.mean(row):6.1%}", flush=True)
    draws = np.mean(rows, axis=0)
    print(f"{'mean':24} {draws.mean():6.1%} (draws from {draws.min():.1%} to {draws.max():.1%}; the target is 90%)")
    print(f"CPU seconds: {seconds[0]:.1f} for the first search, and a median of {np.median(seconds):.1f}")
