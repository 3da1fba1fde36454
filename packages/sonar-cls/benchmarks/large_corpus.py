"""CPU time (`time.process_time`) to read, split and check a generated corpus of VTUAD's layout and size.

The clips are tiny and, like VTUAD's, all of one size, so every head is hashed but the disk is not measured.
"""

import argparse
import random
import tempfile
import time
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sonar_cls import SplitSettings
from sonar_cls.data.corpora import read_corpus, vtuad
from sonar_cls.data.splits.stems import find_shared_stems
from sonar_cls.workflows.tasks import TASKS


def write_corpus(root: Path, clips: int) -> None:
    draw = random.Random(0)
    for scenario in vtuad.SCENARIOS:
        for part, share in (("train", 0.7), ("validation", 0.2), ("test", 0.1)):
            folder, rows = root / scenario / part, ["label,path,MMSI,file_index"]
            for label in vtuad.CLASSES:
                (folder / "audio" / label).mkdir(parents=True)
            for index in range(round(clips * share / len(vtuad.SCENARIOS))):
                label = vtuad.CLASSES[index % 5]
                vessel = 316_000_000 + 100 * (index % 5) + int(30 * draw.random() ** 2)
                with wave.open(f"{folder}/audio/{label}/{index}.wav", "wb") as clip:
                    clip.setparams((1, 2, 32000, 16, "NONE", ""))
                    clip.writeframes(draw.randbytes(32))
                rows.append(f"{label},./vessel/{vessel}.wav,{vessel},{index}")
            (folder / "metadata.csv").write_text("\n".join(rows))


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{name}: {time.process_time() - start:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=175_000)
    clips = parser.parse_args().clips
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(Path(folder), clips)
        with timed("read_corpus"):
            manifest = read_corpus(folder)
        with timed("split it, which digests every clip's samples"):
            manifest, split = TASKS["classify"].divide(manifest, SplitSettings())
        with timed("find a run's warnings"):
            leaks = TASKS["classify"].cautions(manifest, split, {}).leaks
        with timed("look for stems, which only a corpus of the user's own needs"):
            find_shared_stems(replace(manifest, corpus="folders"), split)
        print(f"{len(manifest.entries):,} clips, {len(leaks)} leaks. {split.description}", flush=True)


if __name__ == "__main__":
    main()
