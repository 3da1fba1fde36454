"""Random access to a clip's samples in bounded memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from audiofeat.audio.arrays import Samples

# Nine minutes at 32 kHz. A longer clip is held in a temporary file.
_MEMORY_BYTES = 2**26


class Waveform:
    """float32 samples in a file, less their mean."""

    def __init__(self, file: IO[bytes], mean: float = 0.0) -> None:
        self._file = file
        self._mean = np.float32(mean)
        self._length = file.seek(0, os.SEEK_END) // 4

    def __len__(self) -> int:
        return self._length

    def windows(self, starts: Sequence[int], length: int) -> Samples:
        """(len(starts), length). Beyond either end the clip is mirrored, as often as it takes."""
        period = max(1, 2 * (len(self) - 1))
        index = (np.asarray(starts)[:, None] + np.arange(length)) % period
        index = np.minimum(index, period - index)
        first, last = int(index.min()), int(index.max())
        self._file.seek(4 * first)
        return np.frombuffer(self._file.read(4 * (last + 1 - first)), np.float32)[index - first] - self._mean


@contextmanager
def decoded(blocks: Iterable[Samples]) -> Iterator[Waveform]:
    with SpooledTemporaryFile(_MEMORY_BYTES) as file:
        total, count = 0.0, 0
        for block in blocks:
            file.write(block.tobytes())
            total, count = total + float(block.sum(dtype=np.float64)), count + len(block)
        yield Waveform(file, total / count)


def touching_windows(blocks: Iterable[Samples], length: int) -> Iterator[Samples]:
    """The samples in pieces of `length`. The last has from a half to one and a half times that, or is all there is."""
    held = np.empty(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while 2 * len(held) >= 3 * length:
            yield held[:length]
            held = held[length:]
    yield held
