"""Ten times the stretches of an MP3 ten times as long must take at most 15 times the time.

uv run packages/audiofeat/benchmarks/mp3_stretches.py
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from audiofeat import Clip, FeatureSettings, cached_features, probe, stream_channels

RATE = 16000
MOST_GROWTH = 15


def write_noise(path: Path, minutes: int) -> None:
    noise = np.random.default_rng(0).normal(0, 0.1, 60 * RATE)
    with soundfile.SoundFile(path, "w", RATE, 1, bitrate_mode="CONSTANT", compression_level=0.8) as file:
        for _ in range(minutes):
            file.write(noise)


def as_the_audit(clips: list[Clip], cache: Path) -> None:
    for clip in clips:
        probe(clip.path)
        deque(stream_channels(clip), maxlen=0)


def as_training(clips: list[Clip], cache: Path) -> None:
    cached_features(clips, FeatureSettings(segment_seconds=2), cache_dir=cache, workers=3)


def cpu_seconds(read: Callable[[list[Clip], Path], None], source: Path, stretches: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # A new file each time, so that nothing is remembered of it.
        path = shutil.copy(source, folder)
        step = soundfile.info(source).duration / stretches
        clips = [Clip(path, index * step, index * step + (0.4, 2)[index % 2]) for index in range(stretches)]
        began = time.process_time()
        read(clips, Path(folder))
        return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=12, help="length of the smaller file")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    sizes = [(args.minutes * factor, args.minutes * 140 // 12 * factor) for factor in (1, 10)]
    growths = []
    with tempfile.TemporaryDirectory() as folder:
        for minutes, _ in sizes:
            write_noise(Path(folder, f"{minutes}.mp3"), minutes)
        print("| read as by |", *(f"{count:,} stretches of {minutes} min |" for minutes, count in sizes), "growth |")
        print("|---|--:|--:|--:|")
        for name, read in (("the audit", as_the_audit), ("training, in 3 threads", as_training)):
            rounds = [
                [cpu_seconds(read, Path(folder, f"{minutes}.mp3"), count) for minutes, count in sizes]
                for _ in range(args.rounds)
            ]
            small, large = np.min(rounds, axis=0)
            growths.append(large / small)
            print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f}x |")
    if max(growths) > MOST_GROWTH:
        sys.exit(f"The time grew more than {MOST_GROWTH} times.")


if __name__ == "__main__":
    main()
