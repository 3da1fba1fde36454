"""A finished run, loaded to classify new recordings."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import audiofeat
import numpy as np
import petl_methods as petl
import torch
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import build_settings
from petl_methods.experiment.training import Placement
from torch import Tensor

from sonar_cls.runs import WEIGHTS, run_folder
from sonar_cls.settings import TrainSettings, prediction_settings
from sonar_cls.training.model import Network

# Segments per batch: a CPU gains nothing from large ones.
_BATCH = {"cpu": 16, "cuda": 128}


@dataclass(frozen=True)
class Timeline:
    """What a classifier hears in one file, segment by segment.

    Attributes:
        path: The file.
        classes: The columns of `probabilities`.
        starts: (segments,) in seconds.
        ends: (segments,) in seconds.
        probabilities: (segments, classes).
    """

    path: Path
    classes: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray

    @property
    def labels(self) -> list[str]:
        """The likeliest class of each segment."""
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]

    @property
    def verdict(self) -> str:
        """The class whose probability, averaged over the file, is highest."""
        return self.classes[self.probabilities.mean(axis=0).argmax()]

    @property
    def confidence(self) -> float:
        """The verdict's average probability."""
        return float(self.probabilities.mean(axis=0).max())


class Classifier:
    """The model of a run folder.

    Args:
        run: The run folder.
        backbone: Where the run's backbone is now, if it has moved. It must hold the same weights.
        hardware: The accelerator and precision to use.

    Attributes:
        classes: The names of its classes.
        settings: How it was trained, with every automatic choice filled in.
    """

    def __init__(self, run: str | Path, *, backbone: str | None = None, hardware: Hardware | None = None) -> None:
        folder = run_folder(run)
        self.run: Path = folder.path
        self.classes: tuple[str, ...] = tuple(folder.metrics()["classes"])
        config = {key: value for key, value in folder.config().items() if key not in ("data", "hardware")}
        self.settings: TrainSettings = build_settings(TrainSettings, config)
        self._placement = Placement.of(hardware or Hardware())
        self._batch_size = _BATCH[self._placement.device.type]
        source = backbone or str(self.settings.backbone)
        if backbone is None and Path(source).is_absolute() and not Path(source).exists():
            raise InputError(f"{run} was trained on the backbone in {source}, which is gone. Give it with --backbone.")
        pretrained = audiofeat.load_backbone(source, patch_stride=self.settings.patch_stride)
        with torch.random.fork_rng(devices=[]):
            self._network = Network(pretrained, len(self.classes), self.settings)
        petl.load(self._network, folder.path / WEIGHTS)
        self._network.skip_unused_tokens()

    def predict(self, path: str | Path, *, hop_seconds: float | None = None, channel: int | None = None) -> Timeline:
        """Classifies a file of any length, in constant memory, in segments as long as those of training.

        Args:
            path: An audio file.
            hop_seconds: From one segment's start to the next. By default segments touch and do not overlap.
            channel: The channel to use, from 0. By default as in training.
        """
        shape = prediction_settings(self.settings, hop_seconds, channel)
        seconds = audiofeat.probe(path).seconds
        log_mel = audiofeat.LogMel(shape).to(self._placement.device)
        segments = audiofeat.stream_segments(audiofeat.Clip(str(path)), shape)
        starts: list[float] = []
        rows: list[list[float]] = []
        while batch := list(islice(segments, self._batch_size)):
            starts += [start for start, _ in batch]
            waveforms = torch.from_numpy(np.stack([samples for _, samples in batch]))
            # As lists: small arrays kept between large ones fragment the heap, which then grows with the file.
            rows += self._probabilities(log_mel(waveforms.to(self._placement.device))).tolist()
        ends = np.minimum(np.add(starts, shape.segment_seconds), seconds)
        return Timeline(Path(path), self.classes, np.array(starts), ends, np.array(rows))

    def _probabilities(self, features: Tensor) -> np.ndarray:
        """Log-mel features (batch, bands, frames) -> (batch, classes)."""
        with self._placement.evaluating(self._network):
            return self._network(features.to(self._placement.device)).float().softmax(dim=1).cpu().numpy()
