"""The archive of a search by clips: each window heard whole, which tells steady sounds apart better than tokens do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.models.networks import load_backbones
from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.stored_rows import PooledEmbeddings, Store
from sonar_cls.models.window_scores import WindowScores
from sonar_cls.settings import USUAL_POOLINGS, TrainSettings, feature_settings
from sonar_cls.surveys.job import Job
from sonar_cls.surveys.kept_scores import KeptScores
from sonar_cls.surveys.search.archive import HOPS_PER_WINDOW, Windows
from sonar_cls.surveys.search.examples import Example

# The store's index of a part takes about 100 bytes a window.
_WINDOWS_PER_PART = 100_000


class WindowArchive:
    """It is the job's scorer too: as that it stores a recording's rows.

    Its scores say only which of them have a signal: all through, unless the examples have `silence` too.
    """

    def __init__(
        self, settings: TrainSettings, backbones: list[audiofeat.Backbone], examples: Sequence[Example]
    ) -> None:
        self.window, rate = settings.segment_seconds or 0.0, settings.sample_rate or 1
        self.hop = max(1, round(self.window * rate / HOPS_PER_WINDOW)) / rate
        self.settings = replace(settings, readout=USUAL_POOLINGS, hop_seconds=self.hop, skip_unreadable=True)
        self.hardware, self._shape = settings.hardware, feature_settings(self.settings)
        self._silence = Silence.of((audiofeat.Clip(str(each.path), each.start) for each in examples), self._shape)
        self._backbones: list[audiofeat.Backbone] | None = backbones
        self._heard: dict[Path, tuple[float, np.ndarray]] = {}
        self._last: tuple[list[Path], PooledEmbeddings] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_loaded"}
        return state | {"_backbones": None, "_heard": {}, "_last": None}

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

    def embed(self, files: Iterable[Path], scheduler: str | None, progress: bool) -> list[str]:
        clips, job = [audiofeat.Clip(str(file)) for file in files], Job(self, self._shape, scheduler, progress)
        heard, reasons = {}, []
        for clip, scores in job.run(clips, KeptScores(None, job.recipe)):
            if isinstance(scores, WindowScores):
                heard[clip] = scores.seconds, scores.has_signal
            else:
                reasons.append(str(scores))
        self._heard = {Path(clip.path): heard[clip] for clip in clips if clip in heard}
        return reasons

    def around(self, example: Example) -> "_Windows":
        first = max(0, (example.start - self.window) // self.hop) * self.hop
        span = (first, example.end + self.window) if example.is_mark else (0, None)
        embedded = self.stored([audiofeat.Clip(str(example.path), *span)])
        rows = embedded.rows_of(0)
        return _Windows(example.path, 0, rows, embedded.stored.start_seconds, np.ones(len(rows), bool), embedded)

    def __iter__(self) -> Iterator["_Windows"]:
        parts: dict[int, list[Path]] = {}
        windows = 0
        for file, (_, has_signal) in self._heard.items():
            parts.setdefault(windows // _WINDOWS_PER_PART, []).append(file)
            windows += len(has_signal)
        for files in parts.values():
            if self._last is None or self._last[0] != files:
                self._last = files, self.stored([audiofeat.Clip(str(file)) for file in files])
            embedded = self._last[1]
            for index, file in enumerate(files):
                if len(rows := embedded.rows_of(index)):
                    seconds, has_signal = self._heard[file]
                    yield _Windows(file, seconds, rows, embedded.stored.start_seconds[rows], has_signal, embedded)


@dataclass
class _Windows(Windows):
    embedded: PooledEmbeddings

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.embedded[rows]

    def blocks(self, rows: np.ndarray) -> Iterator[Tensor]:
        return self.embedded.blocks(rows)
