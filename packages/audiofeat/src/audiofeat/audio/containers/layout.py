"""What a look at a file's bytes finds, in terms that every format shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

_SEARCH_BYTES = 2**17

CUT_SHORT = "It is cut short or was never closed, so it is read as far as it goes."
UNDERSTATED = "Its header gives too short a length, as when a recorder loses power, so all that it holds is read."
MISCOUNTED = "The length that it gives is wrong, so its samples were counted."
FILLED = "A damaged stretch inside it is read as silence of the same length."
LOST = "A damaged stretch of unknown length is missing from it, so the times after that are not known."
TRIGGERED = "Its recorder was set to skip quiet stretches, and they are read as silence of their length."
EXPANDED = "It is time-expanded, so it is read at the rate at which it was recorded."
# No damage, and true of a whole survey if of one file.
ORDINARY = (TRIGGERED, EXPANDED)


@dataclass(frozen=True)
class Part:
    """One stream for a decoder: `header`, then the file's bytes from `start` to `stop`. By default, the file itself.

    Args:
        frames: Its length, if the decoder's own figure is not to be used.
        doubtful: Only decoding all of it gives its length.
        endless: The decoder must be kept from guessing a length from its size.
        needs_ffmpeg: libsndfile would misread it.
        span: The frames from the end of the part before to its own. What it lacks of them was lost before it.
        skips: The frame of each AudioMoth marker in it, and the frames of silence that the marker stands for.
    """

    start: int = 0
    stop: int | None = None
    header: bytes = b""
    frames: int | None = None
    doubtful: bool = False
    endless: bool = False
    needs_ffmpeg: bool = False
    span: int = 0
    skips: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Layout:
    """The parts that make up a recording, and a sentence for each kind of repair that they stand for."""

    parts: tuple[Part, ...] = (Part(),)
    notes: tuple[str, ...] = ()
    time_expansion: int = 1


def repaired(parts: Sequence[Part], notes: Sequence[str], recordings: int) -> Layout:
    joined = [f"It is {recordings:,} recordings joined end to end, and all are read."] if recordings > 1 else []
    return Layout(tuple(parts), tuple(dict.fromkeys([*joined, *notes])))


class Bytes:
    """An open file, searched in constant memory."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.name = file.name
        self.size = size
        self.head = self.at(0, 256)

    def at(self, offset: int, count: int) -> bytes:
        self._file.seek(min(offset, self.size))
        return self._file.read(count)

    def find(self, signature: bytes, start: int) -> int:
        """Where these bytes, four or more, next are, or else the file's size."""
        word = np.frombuffer(signature, np.uint32, 1)[0]
        for offset in range(start, self.size - 3, _SEARCH_BYTES):
            window = self.at(offset, _SEARCH_BYTES + len(signature) - 1).ljust(8)
            # Several times quicker than `bytes.find`, which matters since every FLAC file is searched.
            words = (np.frombuffer(window, np.uint32, (len(window) - shift) // 4, shift) for shift in range(4))
            if any((each == word).any() for each in words) and (found := window.find(signature)) >= 0:
                return offset + found
        return self.size

    def zeros_from(self, start: int) -> bool:
        return not any(self.at(at, _SEARCH_BYTES).strip(b"\0") for at in range(start, self.size, _SEARCH_BYTES))

    def after_id3(self, offset: int) -> int:
        """Past any ID3v2 tags at `offset`. Taggers put them on files of every format."""
        while len(tag := self.at(offset, 10)) == 10 and tag.startswith(b"ID3") and tag[3] < 5 and max(tag[6:]) < 128:
            offset += (20 if tag[5] & 16 else 10) + (tag[6] << 21 | tag[7] << 14 | tag[8] << 7 | tag[9])
        return offset
