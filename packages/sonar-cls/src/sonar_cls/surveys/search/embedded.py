"""The searched audio's rows: put in the store by the job, and read back a part at a time, in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.training import Placement

from sonar_cls.models.networks import load_backbones
from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.stored_rows import PooledEmbeddings, Store
from sonar_cls.models.window_scores import WindowScores
from sonar_cls.settings import TrainSettings

# The store's index of a part takes about 100 bytes a window.
_WINDOWS_PER_PART = 100_000


class Storer:
    """What a search gives the job, since its head can be fitted only once all the rows are there.

    It stores a recording's rows, and its scores say only which of them have a signal: all through, unless the
    examples have `silence` too.
    """

    def __init__(self, settings: TrainSettings, silence: Silence, backbones: list[audiofeat.Backbone]) -> None:
        self.settings, self.hardware, self._silence = settings, settings.hardware, silence
        self._backbones: list[audiofeat.Backbone] | None = backbones

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"} | {"_backbones": None}

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, object]:
        return {"search": self.settings.backbone, "shape": asdict(shape), "silence": asdict(self._silence)}

    @cached_property
    def _loaded(self) -> tuple[Store, PooledNetwork]:
        backbones = self._backbones or load_backbones(str(self.settings.backbone), None)
        return Store([], self.settings, Placement.of(self.hardware), False), PooledNetwork(backbones, 1, self.settings)

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        """The store says what it needs."""

    def load(self, sound: Sound | None = None) -> None:
        _ = self._loaded

    def stored(self, clips: Sequence[audiofeat.Clip]) -> PooledEmbeddings:
        store, network = self._loaded
        try:
            return PooledEmbeddings(replace(store, clips=clips), network)
        except audiofeat.AudioError as error:  # Unreadable files are skipped, so the fault is the store's.
            raise InputError(str(error)) from error

    def scores(self, sound: Sound) -> WindowScores:
        starts = np.concatenate([starts for starts, _ in sound.windows(16)])
        self.stored([audiofeat.Clip(str(sound.path))])
        is_heard = self._silence.has_signal(sound, starts) & self._silence.is_whole(sound, starts)
        return WindowScores.of(sound, 0.0, np.where(is_heard, 0, np.nan).astype(np.float32)[:, None])


@dataclass(frozen=True)
class Searched:
    """One recording's `rows` of `embedded`, with their `starts` in seconds, and which of them have a signal."""

    file: Path
    seconds: float
    embedded: PooledEmbeddings
    rows: np.ndarray
    starts: np.ndarray
    has_signal: np.ndarray


class Archive:
    """The recordings that could be read, each with its length in seconds and its windows that have a signal."""

    def __init__(self, heard: Mapping[Path, tuple[float, np.ndarray]], storer: Storer) -> None:
        self._heard, self.storer = heard, storer
        self.windows = sum(int(has_signal.sum()) for _, has_signal in heard.values())
        self._last: tuple[list[Path], PooledEmbeddings] | None = None

    def __iter__(self) -> Iterator[Searched]:
        parts: dict[int, list[Path]] = {}
        windows = 0
        for file, (_, has_signal) in self._heard.items():
            parts.setdefault(windows // _WINDOWS_PER_PART, []).append(file)
            windows += len(has_signal)
        for files in parts.values():
            if self._last is None or self._last[0] != files:
                self._last = files, self.storer.stored([audiofeat.Clip(str(file)) for file in files])
            embedded = self._last[1]
            for index, file in enumerate(files):
                if len(rows := embedded.rows_of(index)):
                    seconds, has_signal = self._heard[file]
                    yield Searched(file, seconds, embedded, rows, embedded.stored.start_seconds[rows], has_signal)
