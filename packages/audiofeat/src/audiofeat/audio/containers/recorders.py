"""What field recorders put in a WAV file that changes its times: skipped stretches and time expansion."""

import os
import re
from collections.abc import Iterator

from audiofeat.audio.containers.layout import Bytes
from audiofeat.settings import MAX_SAMPLE_RATE

_TRIGGERED_NAME = re.compile(r"\dT\b[^/\\]*\Z", re.IGNORECASE)
_TRIGGERED_COMMENT = re.compile(rb"AudioMoth.*(threshold|trigger)", re.IGNORECASE | re.DOTALL)
# AudioMoth writes one block of 256 samples for each skipped stretch. Its first 32 are 1 or -1, for each bit of the
# number of blocks that it stands for, lowest first. The rest are zero.
MARKER_FRAMES = 256
_ONE, _ZERO = b"\1\0", b"\xff\xff"
_MARKER_END = _ZERO + bytes(448)
# Sound is slowed to be heard, so a faster file than this may have been put back to its true rate.
_AUDIBLE_RATE = 96_000


def is_triggered(data: Bytes) -> bool:
    return bool(_TRIGGERED_NAME.search(os.fsdecode(data.name)) or _TRIGGERED_COMMENT.search(data.at(0, 1024)))


def skipped_stretches(data: Bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The frame of each marker among these 16-bit mono samples, and the frames that it stands for."""
    position = start + 62
    while (position := data.find(_MARKER_END, position)) + len(_MARKER_END) <= stop:
        marker = data.at(position - 62, 64)
        bits = [marker[place : place + 2] for place in range(0, 64, 2)]
        if (position - start) % 2 == 0 and set(bits) == {_ONE, _ZERO}:
            blocks = sum(1 << place for place, bit in enumerate(bits) if bit == _ONE)
            yield (position - 62 - start) // 2, blocks * MARKER_FRAMES
        position += len(_MARKER_END)


def time_expansion(guano: bytes, sample_rate: int) -> int:
    """How many times as slow as life a file of this rate plays."""
    factor, stated = (
        int(match[1]) if (match := re.search(rb"^\s*%b\s*:\s*(\d{1,9})" % name, guano, re.MULTILINE)) else 0
        for name in (b"TE", b"Samplerate")
    )
    is_restored = sample_rate > _AUDIBLE_RATE and (stated == sample_rate or factor * sample_rate > MAX_SAMPLE_RATE)
    return 1 if is_restored else max(1, factor)
