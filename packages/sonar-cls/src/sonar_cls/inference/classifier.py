"""A finished run, loaded to classify new recordings."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.hardware import Hardware

from sonar_cls.inference.model import Model
from sonar_cls.settings import TrainSettings, prediction_settings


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
        self._model = Model(run, "classify", backbone, hardware)
        self.classes: tuple[str, ...] = self._model.classes
        self.settings: TrainSettings = self._model.settings
        self.run: Path = self._model.folder.path

    def predict(self, path: str | Path, *, hop_seconds: float | None = None, channel: int | None = None) -> Timeline:
        """Classifies a file of any length, in constant memory, in segments as long as those of training.

        Args:
            path: An audio file.
            hop_seconds: From one segment's start to the next. By default segments touch and do not overlap.
            channel: The channel to use, from 0. By default as in training.
        """
        shape = prediction_settings(self.settings, hop_seconds, channel)
        seconds = audiofeat.probe(path).seconds
        segments = audiofeat.stream_segments(audiofeat.Clip(str(path)), shape)
        starts: list[float] = []
        rows: list[list[float]] = []
        while batch := list(islice(segments, self._model.batch_size)):
            starts += [start for start, _ in batch]
            waveforms = torch.from_numpy(np.stack([samples for _, samples in batch]))
            # As lists: small arrays kept between large ones fragment the heap, which then grows with the file.
            rows += self._model.logits(waveforms).softmax(dim=1).tolist()
        ends = np.minimum(np.add(starts, shape.segment_seconds), seconds)
        return Timeline(Path(path), self.classes, np.array(starts), ends, np.array(rows))
