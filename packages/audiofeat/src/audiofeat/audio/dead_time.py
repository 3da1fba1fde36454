"""Where a recording holds no signal: a dead sensor, a dropout, or what a triggered recorder skipped."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from audiofeat.audio.arrays import channels_of
from audiofeat.audio.decoders import Block
from audiofeat.audio.recording import BLOCK_VALUES, is_constant

_SHORTEST_SECONDS, _SHORTEST_FRAMES = 0.02, 32
# Longer than any clipped wave stays at its limit, and than any live background stays within a few steps.
_SURE_SECONDS = 2.0
# From lowest to highest sample of a converter with nothing at its input: up to two steps either way, of 16 or 24 bits.
_FLICKERS = np.outer([2.0**-15, 2.0**-23], range(5)).astype(np.float32)


class DeadTime:
    """The stretches in which every channel that is read is constant, or only flickers in its last bits.

    Give a new one to `stream_windows`, which fills it as it reads, or make one of an array with `of`.
    """

    def __init__(self) -> None:
        self._begin(1, 0)

    def _begin(self, sample_rate: int, first: int) -> None:
        self._rate, self._first, self._seen = sample_rate, first, 0
        self._shortest = max(_SHORTEST_FRAMES, round(_SHORTEST_SECONDS * sample_rate))
        self._sure = max(2 * self._shortest, round(_SURE_SECONDS * sample_rate))
        # Each is [first frame, one past the last, the length from which it is dead]. Only the latest may fall short.
        self._constant: list[list[int]] = []
        self._flickering: list[list[int]] = []

    @classmethod
    def of(cls, values: ArrayLike, sample_rate: int, channel: int | None = None) -> "DeadTime":
        """That of an array or a tensor, as `mono_samples` takes them."""
        frames, dead = channels_of(values, sample_rate, channel).T, cls()
        blocks = (frames[start : start + BLOCK_VALUES] for start in range(0, len(frames), BLOCK_VALUES))
        deque(dead._watch(blocks, sample_rate, 0), maxlen=0)
        return dead

    @property
    def spans(self) -> NDArray[np.float64]:
        """(n, 2): where each stretch starts and ends, in seconds in the file. They are in order and do not touch."""
        runs = np.array(self._constant + self._flickering, np.int64).reshape(-1, 3)
        starts, ends = np.sort(runs[runs[:, 1] - runs[:, 0] >= runs[:, 2], :2], axis=0).T
        joins = np.flatnonzero(starts[1:] <= ends[:-1])
        return (np.stack([np.delete(starts, joins + 1), np.delete(ends, joins)], axis=1) + self._first) / self._rate

    def _watch(self, blocks: Iterable[Block], sample_rate: int, first: int) -> Iterator[Block]:
        """The same blocks, each held back until enough has followed to judge all of it."""
        self._begin(sample_rate, first)
        held: deque[tuple[int, Block]] = deque()
        tail = None
        for block in blocks:
            self._seen += len(block)
            # From a multiple of the shortest length, so that the cells lie where they would in one long block.
            kept = 2 * self._shortest + self._seen % self._shortest
            if (
                tail is not None
                and is_constant(tail)
                and is_constant(block)
                and min(len(block), self._seen - len(block)) >= kept
            ):
                self._constant[-1][1] = self._seen
                self._flickering[-1][1] = self._seen - self._seen % self._shortest
                frames = block
            else:
                frames = block if tail is None else np.concatenate([tail, block])
                self._look(frames, self._seen - len(frames))
            tail = (block if len(block) >= kept else frames)[-kept:]
            held.append((self._seen, block))
            while held and held[0][0] + self._sure + self._shortest <= self._seen:
                yield held.popleft()[1]
        if self._flickering and self._seen - self._flickering[-1][1] < self._shortest:
            self._flickering[-1][1] = self._seen
        if tail is not None and self._seen < self._shortest and (tail == tail[0]).all():
            self._constant.append([0, self._seen, 0])
        yield from (block for _, block in held)

    def _look(self, frames: Block, origin: int) -> None:
        size = self._shortest
        # Live audio is nearly always cleared by this glance at a few samples.
        glance = np.abs(np.diff(frames[:: size // 4], axis=0)).max(axis=1, initial=0) <= _FLICKERS.max()
        if not len(_runs(glance, 3)):
            return
        unchanged = np.logical_and.reduce([channel[1:] == channel[:-1] for channel in frames.T])
        for start, end in _runs(unchanged, size - 1):
            value, before = frames[start], frames[max(0, start - size) : start]
            is_clipped = (
                len(before) and ((value > 0) & (value >= before) | (value < 0) & (value <= before)).all(0).any()
            )
            _extend(self._constant, origin + start, origin + end + 1, self._sure if is_clipped else size)
        cells = np.ascontiguousarray(frames[: len(frames) // size * size].T).reshape(frames.shape[1], -1, size)
        flickers = np.logical_and.reduce(np.isin(np.ptp(cells, axis=2), _FLICKERS))
        steady = (np.abs(np.diff(cells[..., 0])) <= _FLICKERS.max()).all(axis=0)
        for start, end in _runs(flickers[1:] & flickers[:-1] & steady, 1):
            _extend(self._flickering, origin + start * size, origin + (end + 1) * size, self._sure)


def _runs(flags: NDArray[np.bool_], shortest: int) -> list[list[int]]:
    """The start and end of each run of at least so many true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return edges[edges[:, 1] - edges[:, 0] >= shortest].tolist()


def _extend(runs: list[list[int]], start: int, end: int, needed: int) -> None:
    if runs and start < runs[-1][1]:
        runs[-1][1] = max(end, runs[-1][1])
    elif runs and runs[-1][1] - runs[-1][0] < runs[-1][2]:
        runs[-1] = [start, end, needed]
    else:
        runs.append([start, end, needed])
