"""A finished run, loaded to classify new recordings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.hardware import Hardware
from torch import Tensor

from sonar_cls.models.model import Model
from sonar_cls.models.sounds import Audio, Sound, TimedEmbeddings, gathered
from sonar_cls.settings import TrainSettings, prediction_settings


@dataclass(frozen=True)
class Timeline:
    """What a classifier hears in one file, segment by segment. `pandas.DataFrame` makes a row of each.

    Attributes:
        path: The file, or "<samples>" for an array.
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

    def __iter__(self) -> Iterator[dict[str, str | float]]:
        columns = ["path", "start", "end", "predicted", *(f"p_{name}" for name in self.classes)]
        rows = zip(self.starts.tolist(), self.ends.tolist(), self.labels, *self.probabilities.T.tolist(), strict=True)
        return (dict(zip(columns, (str(self.path), *row), strict=True)) for row in rows)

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
        self._model = Model(run, "classify", backbone, hardware)
        self.classes: tuple[str, ...] = self._model.classes
        self.settings: TrainSettings = self._model.settings
        self.run: Path = self._model.folder.path

    def predict(
        self,
        path: Audio,
        *,
        sample_rate: int | None = None,
        hop_seconds: float | None = None,
        channel: int | None = None,
    ) -> Timeline:
        """Classifies a file of any length, in constant memory, in segments as long as those of training.

        Args:
            path: An audio file, or an array or a tensor of samples.
            sample_rate: Of the samples, in Hz.
            hop_seconds: From one segment's start to the next. By default segments touch and do not overlap.
            channel: The channel to use, from 0. By default as in training.
        """
        sound = Sound.of(path, sample_rate, prediction_settings(self.settings, hop_seconds, channel))
        rows = gathered(self._model.logits(batch).softmax(dim=1) for batch in self._batches(sound))
        return Timeline(Path(sound.path or "<samples>"), self.classes, *sound.spans(len(rows)), rows.astype(np.float64))

    def embed(
        self,
        path: Audio,
        *,
        sample_rate: int | None = None,
        hop_seconds: float | None = None,
        channel: int | None = None,
    ) -> TimedEmbeddings:
        """What the readout is given for each segment. The arguments are those of `predict`."""
        sound = Sound.of(path, sample_rate, prediction_settings(self.settings, hop_seconds, channel))
        network, placement = self._model.network, self._model.placement
        with placement.evaluating(network):
            inputs = (network.prepare(batch.to(placement.device)) for batch in self._batches(sound))
            return sound.timed(gathered(map(network.embed, inputs)))

    def _batches(self, sound: Sound) -> Iterator[Tensor]:
        segments = audiofeat.stream_segments(sound.source, sound.shape)
        while batch := list(islice(segments, self._model.batch_size)):
            yield torch.from_numpy(np.stack([samples for _, samples in batch]))
