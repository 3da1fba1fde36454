"""The searched audio's embeddings, read from the store a part at a time, so that memory does not grow with it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.settings import POOLINGS, TrainSettings
from sonar_cls.training.inputs import Store, some_poolings
from sonar_cls.training.segments import Stored

# The store's index of a part takes about 100 bytes a window.
_WINDOWS_PER_PART = 100_000
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Embedded:
    """Some clips' windows, in order: each one's `clip_index` and `starts` in seconds, and its vector."""

    parts: Sequence[tuple[Stored, int]]
    clip_index: np.ndarray
    starts: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        # The maximum is stored too, as training has it, but ranks no better.
        return torch.cat([some_poolings(stored[rows], width, POOLINGS[:2]) for stored, width in self.parts], dim=1)

    def rows_of(self, clip: int) -> np.ndarray:
        return np.arange(*np.searchsorted(self.clip_index, [clip, clip + 1]))

    def blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        return ((each, self[each]) for each in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)))


@dataclass(frozen=True)
class Embedder:
    backbones: Sequence[audiofeat.Backbone]
    settings: TrainSettings
    placement: Placement
    progress: bool

    def __call__(self, clips: Sequence[audiofeat.Clip]) -> Embedded:
        store = Store(clips, self.settings, self.placement, self.progress)
        parts = [(store.pooled_embeddings(each), each.width) for each in self.backbones]
        return Embedded(parts, parts[0][0].clip_index, parts[0][0].start_seconds)


class Survey:
    """`seconds` is each file's length. A file that turns out to be unreadable is named once, and dropped from it."""

    def __init__(self, seconds: Mapping[Path, float], embed: Embedder, hop: float) -> None:
        self.seconds, self._embed, self._hop = dict(seconds), embed, hop
        self._last: tuple[list[Path], Embedded] | None = None

    def __iter__(self) -> Iterator[tuple[Path, Embedded, np.ndarray]]:
        """Each file, with the part that holds it and its rows there."""
        for files in self._parts():
            wanted = set(files)
            if self._last is None or not wanted <= set(self._last[0]):
                self._last = files, self._embed([audiofeat.Clip(str(file)) for file in files])
            held, embedded = self._last
            for index, file in enumerate(held):
                if file in wanted and len(rows := embedded.rows_of(index)):
                    yield file, embedded, rows
                elif file in wanted:
                    del self.seconds[file]

    def _parts(self) -> list[list[Path]]:
        parts: dict[int, list[Path]] = {}
        windows = 0.0
        for file, seconds in self.seconds.items():
            parts.setdefault(int(windows // _WINDOWS_PER_PART), []).append(file)
            windows += seconds / self._hop
        return list(parts.values())
