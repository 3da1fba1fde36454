"""What every encoder offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError, unreadable
from audiofeat.settings import EncoderSettings

T = TypeVar("T")


class Encoder(ABC):
    """Clips -> embeddings. A clip's embeddings never depend on the other clips of a call.

    Attributes:
        width: Features per embedding.
        identity: Changes with the weights and the settings, but not with `source_rate` or where the weights are kept.
    """

    width: int
    identity: str

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device

    @staticmethod
    @abstractmethod
    def accepts(name: str) -> bool:
        """Whether `EncoderSettings.name` means this encoder."""

    @abstractmethod
    def embed_source(self, source: str) -> Tensor:
        """One of `sources` -> float32 (positions, width) on the CPU."""

    @abstractmethod
    def check_source(self, source: str) -> None:
        """Raise the `AudioError` that `embed_source` would, at a fraction of its cost."""

    def embed_array(self, values: ArrayLike, sample_rate: int | None = None) -> Tensor:
        """An array or tensor of what a source would hold, samples or embeddings -> float32 (positions, width)."""
        raise AudioError(f'the encoder "{self.settings.name}" reads only files')

    def embed_windows(
        self, audio: StrPath | ArrayLike, seconds: float, sample_rate: int | None = None
    ) -> Iterator[tuple[float, float, Tensor]]:
        """The start, end and embeddings of each window of a file or an array, in constant memory.

        Windows touch. A remainder of less than half a window is part of the last one.
        """
        raise AudioError(f'the encoder "{self.settings.name}" reads no audio, so it cannot tell when a sound occurs')

    def sources(self, paths: Sequence[StrPath]) -> list[str]:
        """The file that each clip's embeddings are made from."""
        return [os.fspath(path) for path in paths]

    def embed(self, paths: Sequence[StrPath]) -> list[Tensor]:
        """float32 (positions, width) on the CPU for each file, of any length. One error names all unusable files."""
        return for_each_source(self.embed_source, self.sources(paths))


def for_each_source(function: Callable[[str], T], sources: Iterable[str]) -> list[T]:
    results, failures = [], []
    for source in sources:
        try:
            results.append(function(source))
        except AudioError as error:
            failures.append(str(error))
    if failures:
        raise unreadable(failures, "Mend them or leave them out.")
    return results


def average_into(batches: Iterable[Tensor], count: int, positions: int | None) -> Tensor:
    """`count` rows, arriving as (n, width) batches -> (min(count, positions), width) means of consecutive rows."""
    positions = min(count, positions or count)
    sums, done = torch.empty(0), 0
    for batch in batches:
        if not done:
            sums = torch.zeros(positions, batch.shape[1], dtype=torch.float64)
        sums.index_add_(0, torch.arange(done, done + len(batch)) * positions // count, batch.cpu().double())
        done += len(batch)
    first_rows = -(-torch.arange(positions + 1) * count // positions)
    return (sums / first_rows.diff()[:, None]).float()
