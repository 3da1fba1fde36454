"""The searched audio as windows, whichever way it was embedded."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from torch import Tensor

from sonar_cls.surveys.search.examples import Example

HOPS_PER_WINDOW = 4


@dataclass
class Windows(ABC):
    """One recording's `rows`, with their `starts` in seconds, and which of them have a signal."""

    file: Path
    seconds: float
    rows: np.ndarray
    starts: np.ndarray
    has_signal: np.ndarray

    @abstractmethod
    def __getitem__(self, rows: np.ndarray, /) -> Tensor:
        """(rows, features), for rows in order."""

    @abstractmethod
    def blocks(self, rows: np.ndarray) -> Iterator[Tensor]:
        """The same, a few at a time."""


class Archive(Protocol):
    """`window` and `hop` are in seconds."""

    window: float
    hop: float

    def embed(self, files: Iterable[Path], scheduler: str | None, progress: bool) -> list[str]:
        """Whatever is not kept yet. Returns why each file that cannot be read cannot."""

    def __iter__(self) -> Iterator[Windows]:
        """The files that could be read, in bounded memory."""

    def around(self, example: Example) -> Windows:
        """Of an example that lies in no searched file. It raises `AudioError` if that cannot be read."""
