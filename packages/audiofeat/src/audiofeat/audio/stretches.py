"""Many stretches of one MP3 or M4A file, in linear time and with the very samples of a whole read.

A frame of these formats depends on those before it, so a seek gives other samples than reading through does.
Each thread therefore leaves its decoder where the last stretch ended, and goes on from there.
"""

import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from audiofeat.audio.decoders import Block
from audiofeat.audio.recording import BLOCK_VALUES, Recording

# Enough for stretches that overlap by 20 s of stereo at 48 kHz.
_RECENT_VALUES = 2**21
_FILES_PER_THREAD = 2
# Stretches in no order would each decode from the start. After this many passes, the samples go to a temporary file.
_MOST_PASSES = 3


class _Cursor:
    """A decoder, and what it gave last."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._channels = recording.info.channels
        self._recent: deque[Block] = deque()
        self._first = self._last = self._decoded = 0
        self._spool: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._resources = ExitStack()
        self._resources.callback(recording.close)
        self.close = weakref.finalize(self, self._resources.close)

    def read(self, first: int, frames: int) -> Block:
        if first < self._first:
            self._rewind()
        while self._last < first + frames and self._advance(keep_from=first):
            pass
        if self._spool is not None:
            self._spool.seek(4 * self._channels * first)
            content = bytearray(self._spool.read(4 * self._channels * frames))
            return np.frombuffer(content, np.float32).reshape(-1, self._channels)
        pieces, position = [np.empty((0, self._channels), np.float32)], self._first
        for block in self._recent:
            pieces.append(block[max(0, first - position) : max(0, first + frames - position)])
            position += len(block)
        return np.concatenate(pieces)

    def _rewind(self) -> None:
        self._recording.seek(0)
        self._recent.clear()
        self._first = self._last = 0
        if self._decoded >= _MOST_PASSES * self._recording.info.frames:
            self._spool = self._resources.enter_context(tempfile.SpooledTemporaryFile(4 * _RECENT_VALUES))  # noqa: SIM115

    def _advance(self, keep_from: int) -> bool:
        block = self._recording.read(BLOCK_VALUES // 4 // self._channels)
        self._last += len(block)
        self._decoded += len(block)
        if self._spool is not None:
            self._spool.seek(0, os.SEEK_END)
            self._spool.write(block.tobytes())
        elif len(block):
            self._recent.append(block)
            while self._first + len(self._recent[0]) <= min(keep_from, self._last - _RECENT_VALUES // self._channels):
                self._first += len(self._recent.popleft())
        return len(block) > 0


class _Waiting(threading.local):
    def __init__(self) -> None:
        self.cursors: dict[object, _Cursor] = {}


_waiting = _Waiting()


def blocks_of(recording: Recording, first: int, last: int, block_frames: int) -> Iterator[Block]:
    """The frames from `first` to `last`, in blocks that are all full but for the last."""
    if recording.seeks or (first, last) == (0, recording.info.frames):
        recording.seek(first)
        while first < last and len(block := recording.read(min(block_frames, last - first))):
            first += len(block)
            yield block
        return
    # A forked process shares its parent's place in the file, so it needs a decoder of its own.
    key = (os.getpid(), recording.version)
    # Taken out while in use, so that two stretches can be streamed side by side.
    cursor = _waiting.cursors.pop(key, None) or _Cursor(Recording(recording.path))
    try:
        while first < last and len(block := cursor.read(first, min(block_frames, last - first))):
            first += len(block)
            yield block
    except GeneratorExit:
        pass
    cursors = _waiting.cursors
    cursors[key] = cursor
    if len(cursors) > _FILES_PER_THREAD:
        cursors.pop(next(iter(cursors))).close()
