"""A finished run as an embedder and a head. Its weights, and torch, are loaded only when it first hears something."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.migrations import migrated_metrics
from sonar_cls.models.runs import WEIGHTS, run_folder, trained_settings
from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import WindowScores
from sonar_cls.settings import feature_settings, joined_backbones

if TYPE_CHECKING:
    from torch import Tensor

    from sonar_cls.models.embedders import Embedder, WindowEmbedder
    from sonar_cls.models.networks import Network


@dataclass(frozen=True)
class TimedEmbeddings:
    """What a model's readout is given for each window. `pandas.DataFrame` makes a row of each.

    Attributes:
        starts: (windows,) in seconds.
        ends: (windows,) in seconds.
        vectors: float32 (windows, features), which are NaN where a window has no signal.
    """

    starts: np.ndarray
    ends: np.ndarray
    vectors: np.ndarray

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start, end, vector in zip(self.starts.tolist(), self.ends.tolist(), self.vectors, strict=True):
            yield {"start": start, "end": end, "vector": vector}


class Model:
    """`task` is the one that the caller needs, or None for either. It pickles without its weights."""

    def __init__(self, run: str | Path, task: str | None, backbone: str | None, hardware: Hardware | None) -> None:
        self.folder, self.hardware = run_folder(run), hardware or Hardware()
        metrics = self.folder.metrics()
        self.classes: tuple[str, ...] = tuple(metrics["classes"])
        self.settings = trained_settings(self.folder, task)
        self.silence = Silence(**migrated_metrics(metrics, self.settings)["silence"])
        self._moved = backbone and audiofeat.absolute_backbones(backbone)

    def __getstate__(self) -> dict[str, Any]:
        """For a worker, which may have started in another folder."""
        state = {name: value for name, value in vars(self).items() if name != "embedder"}
        return state | {"folder": run_folder(self.folder.path.absolute())}

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, Any]:
        """All that decides its scores, the audio aside."""
        recipe = {"run": self.folder.identity(), "channel": shape.channel, "sample_rate": shape.sample_rate}
        rounding = {"precision": "bf16"} if self.hardware.precision == "bf16" else {}
        return recipe | {"window": shape.segment_samples, "hop": shape.hop_samples} | rounding

    @cached_property
    def embedder(self) -> "WindowEmbedder":
        import petl_methods as petl
        import torch
        from petl_methods.experiment.training import Placement

        from sonar_cls.models.embedders import WindowEmbedder
        from sonar_cls.models.networks import batch_size, build_network, load_backbones

        placement, settings = Placement.of(self.hardware), replace(self.settings, hardware=Hardware())
        backbones = load_backbones(self._backbones_now(), settings.patch_stride)
        with torch.random.fork_rng(devices=[]):
            network = build_network(backbones, len(self.classes), settings)
        petl.load(network, self.folder.path / WEIGHTS)
        network.skip_unused_tokens()
        return WindowEmbedder(network, placement, batch_size(placement, feature_settings(settings)), self.silence)

    @property
    def network(self) -> "Network":
        return self.embedder.network

    def load(self) -> "Embedder":
        return self.embedder

    def scores(self, sound: Sound) -> WindowScores:
        return self._through(sound, self.network.head)

    def embed(self, sound: Sound) -> TimedEmbeddings:
        rows = self._through(sound, lambda vectors: vectors)
        return TimedEmbeddings(rows.starts, np.minimum(rows.starts + rows.window, rows.seconds), rows.logits)

    def _through(self, sound: Sound, head: "Callable[[Tensor], Tensor]") -> WindowScores:
        # One growing block: small arrays kept between large ones fragment the heap, which then grows with the file.
        block, first, width = bytearray(), None, 0
        for rows in self.load().rows(sound):
            outputs = head(rows.vectors).float().cpu().numpy()
            block += outputs.tobytes()
            first, width = float(rows.starts[0]) if first is None else first, outputs.shape[1]
        return WindowScores.of(sound, first or 0.0, np.frombuffer(block, np.float32).reshape(-1, width))

    def _backbones_now(self) -> str:
        """Backbones that have moved are cut as they were in training."""
        run, trained = self.folder.path, str(self.settings.backbone)
        names = audiofeat.backbone_names(trained)
        if self._moved is None:
            paths = (audiofeat.backbone_path(source) for source, _ in names)
            if gone := [path for path in paths if path.is_absolute() and not path.exists()]:
                raise InputError(
                    f"{run} was trained on the backbone in {gone[0]}, which is gone. Give it as `backbone`."
                )
            return trained
        if len(now := audiofeat.backbone_names(self._moved)) != len(names):
            raise InputError(f'{run} was trained on {trained}. Give as many backbones, in that order, joined by "+".')
        return joined_backbones([(source, blocks) for (source, _), (_, blocks) in zip(now, names, strict=True)])
