"""A finished run as an embedder and a head. Its weights, and torch, are loaded only when it first hears something."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.migrations import migrated_metrics
from sonar_cls.models.runs import FAMILIARITY, WEIGHTS, run_folder, trained_settings
from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Scores, WindowScores
from sonar_cls.settings import TrainSettings, feature_settings, joined_backbones

if TYPE_CHECKING:
    from petl_methods.experiment.training import Placement
    from torch import Tensor, nn

    from sonar_cls.models.embedders import WindowEmbedder
    from sonar_cls.models.networks import Network

logger = logging.getLogger(__name__)
_Network = TypeVar("_Network", bound="nn.Module")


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
        self.knows_unknown = "unknown" in metrics
        self._moved = backbone and audiofeat.absolute_backbones(backbone)

    def __getstate__(self) -> dict[str, Any]:
        """For a worker, which may have started in another folder."""
        state = {name: value for name, value in vars(self).items() if name not in ("embedder", "head")}
        return state | {"folder": run_folder(self.folder.path.absolute())}

    def warn_if_it_cannot_refuse(self) -> None:
        if self.settings.task == "classify" and not self.knows_unknown:
            logger.warning(
                'The run %s keeps nothing of its training audio, so it cannot answer "unknown" and gives every sound '
                "a class. Train it again to mend that.",
                self.folder.path,
            )

    def recipe(self, shape: audiofeat.FeatureSettings) -> dict[str, Any]:
        """All that decides its scores, the audio aside."""
        recipe = {"run": self.folder.identity(), "channel": shape.channel, "sample_rate": shape.sample_rate}
        rounding = {"precision": "bf16"} if self.hardware.precision == "bf16" else {}
        return recipe | {"window": shape.segment_samples, "hop": shape.hop_samples} | rounding

    @property
    def embedder(self) -> Any:
        raise NotImplementedError

    @property
    def network(self) -> "nn.Module":
        raise NotImplementedError

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        """As in `Scorer`."""

    def load(self, sound: Sound | None = None) -> None:
        _ = self.embedder

    def scores(self, sound: Sound) -> Scores:
        raise NotImplementedError

    def embed(self, sound: Sound) -> TimedEmbeddings:
        raise NotImplementedError

    def _built(
        self, build: "Callable[[list[audiofeat.Backbone], TrainSettings], _Network]"
    ) -> "tuple[_Network, Placement]":
        """With the run's weights."""
        import petl_methods as petl
        import torch
        from petl_methods.experiment.training import Placement

        from sonar_cls.models.networks import load_backbones

        placement, settings = Placement.of(self.hardware), replace(self.settings, hardware=Hardware())
        backbones = load_backbones(self._backbones_now(), settings.patch_stride)
        with torch.random.fork_rng(devices=[]):
            network = build(backbones, settings)
        petl.load(network, self.folder.path / WEIGHTS)
        return network, placement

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


class WindowModel(Model):
    """A network that scores one window at a time: any classifier, and a detector with a pooled readout."""

    @cached_property
    def embedder(self) -> "WindowEmbedder":
        from sonar_cls.models.embedders import WindowEmbedder
        from sonar_cls.models.familiarity import PlainSpectrum, Unfamiliarity
        from sonar_cls.models.networks import batch_size, build_network

        network, placement = self._built(lambda each, settings: build_network(each, len(self.classes), settings))
        network.skip_unused_tokens()
        size, device = batch_size(placement, feature_settings(self.settings)), placement.device
        if not self.knows_unknown:
            return WindowEmbedder(network, placement, size, self.silence)
        unknown = PlainSpectrum(network).to(device), Unfamiliarity.load(self.folder.path / FAMILIARITY).to(device)
        return WindowEmbedder(network, placement, size, self.silence, unknown)

    @property
    def network(self) -> "Network":
        return self.embedder.network

    def scores(self, sound: Sound) -> WindowScores:
        return self._through(sound, self.network.head)

    def embed(self, sound: Sound) -> TimedEmbeddings:
        rows = self._through(sound, lambda vectors: vectors)
        return TimedEmbeddings(rows.starts, np.minimum(rows.starts + rows.window, rows.seconds), rows.logits)

    def _through(self, sound: Sound, head: "Callable[[Tensor], Tensor]") -> WindowScores:
        # One growing block: small arrays kept between large ones fragment the heap, which then grows with the file.
        block, first, width = bytearray(), None, 0
        for rows in self.embedder.rows(sound):
            outputs = np.c_[head(rows.vectors).float().cpu().numpy(), rows.levels, rows.unfamiliarity].astype(
                np.float32
            )
            block += outputs.tobytes()
            first, width = float(rows.starts[0]) if first is None else first, outputs.shape[1]
        table = np.frombuffer(block, np.float32).reshape(-1, width)
        scores = WindowScores.of(sound, first or 0.0, table[:, :-2])
        return replace(scores, levels=table[:, -2], unfamiliarity=table[:, -1])
