"""How a recording is cut for the backbone: into blocks, of overlapping chunks, of tokens. It needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sonar_cls.models.silence import mended
from sonar_cls.models.sounds import Sound
from sonar_cls.spans import covered

# Beside each token is a coarse spectrum, by which events are measured. Its bytes are all 0 where there is no signal.
BANDS, DB_PER_STEP = 40, 0.75


@dataclass(frozen=True)
class Layout:
    """Lengths are in samples.

    Attributes:
        chunk: What the backbone hears at once.
        step: From one token to the next.
        kept: How many tokens a chunk gives. They are its middle, and the rest is shared with its neighbours.
        chunks: How many chunks make a block, within which each band is ranked.
    """

    chunk: int
    step: int
    kept: int
    chunks: int

    @property
    def stride(self) -> int:
        return self.kept * self.step

    @property
    def margin(self) -> int:
        return (self.chunk - self.stride) // 2

    @property
    def block(self) -> int:
        return (self.chunks - 1) * self.stride + self.chunk


@dataclass(frozen=True)
class Block:
    """Of its `samples`, only the chunks in `new` have not been heard yet. `is_live` has an item per token of those."""

    samples: np.ndarray
    new: slice
    is_live: np.ndarray


def blocks_of(sound: Sound, layout: Layout) -> Iterator[Block]:
    """All have one length. The last reaches back into the one before, and a short sound is filled with its mirror."""
    pieces: list[np.ndarray] = []
    held_from = total = done = 0

    def block(last: int) -> Block:
        pieces[:] = [np.concatenate(pieces)] if len(pieces) > 1 else pieces
        first = max(0, last - layout.chunks)
        start = first * layout.stride - layout.margin
        samples = pieces[0][max(start, 0) - held_from : start + layout.block - held_from]
        dead = (sound.dead.spans - sound.start) * sound.shape.sample_rate
        edges = np.unique(np.minimum(np.arange(done * layout.kept, last * layout.kept + 1) * layout.step, total))
        is_live = covered(dead, edges[:-1], edges[1:]) < np.diff(edges) / 2
        if len(dead) and is_live.any():
            samples = mended(samples, dead - max(start, 0))
        before = max(0, -start)
        samples = np.pad(samples, (before, layout.block - before - len(samples)), "symmetric")
        return Block(samples, slice(done - first, last - first), is_live)

    for piece in sound.samples():
        pieces.append(piece)
        total += len(piece)
        while total >= done * layout.stride - layout.margin + layout.block:
            yield block(done + layout.chunks)
            unneeded = max(0, done * layout.stride - layout.margin) - held_from
            pieces[0], held_from, done = pieces[0][unneeded:], held_from + unneeded, done + layout.chunks
    while done < (chunks := -(-total // layout.stride)):
        yield block(min(chunks, done + layout.chunks))
        done += layout.chunks
