"""A finished detection run, loaded to find events in new recordings."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods.experiment.hardware import Hardware
from torch import Tensor, nn

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.fast_products import fast_products
from sonar_cls.models.model import Model
from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.runs import DECISIONS
from sonar_cls.models.sounds import Audio, Sound, TimedEmbeddings, gathered
from sonar_cls.models.window_scores import WindowScores, band_caveat, events_of, rate_caveats, thresholds_of
from sonar_cls.settings import TrainSettings, prediction_settings

logger = logging.getLogger(__name__)


class Detector:
    """The model of a detection run.

    Args:
        run: The run folder.
        backbone: Where the run's backbone is now, if it has moved. It must hold the same weights.
        hardware: The accelerator and precision to use.

    Attributes:
        classes: The names of its classes.
        settings: How it was trained, with every automatic choice filled in.
    """

    def __init__(self, run: str | Path, *, backbone: str | None = None, hardware: Hardware | None = None) -> None:
        self._model = Model(run, "detect", backbone, hardware)
        self._decisions = Decisions.load(self._model.folder.path / DECISIONS)
        self.classes: tuple[str, ...] = self._model.classes
        self.settings: TrainSettings = self._model.settings

    def detect(
        self,
        path: Audio,
        *,
        sample_rate: int | None = None,
        threshold: float | None = None,
        false_alarms_per_hour: float | None = None,
        channel: int | None = None,
    ) -> list[Event]:
        """The events in a recording of any length, in order of time. `pandas.DataFrame` takes the list.

        Args:
            path: An audio file, or an array or a tensor of samples.
            sample_rate: Of the samples, in Hz.
            threshold: The lowest score to report. By default each class's own, for the best F1 in validation.
            false_alarms_per_hour: Take each class's threshold from this rate in validation instead.
            channel: The channel to use, from 0. By default as in training.
        """
        thresholds = thresholds_of(self._decisions, threshold, false_alarms_per_hour)
        sound = self._sound(path, sample_rate, channel)
        for caveat in rate_caveats(self._decisions, false_alarms_per_hour):
            logger.warning("%s", caveat)
        if narrow := band_caveat(self._decisions, sound.shape.sample_rate, sound.sample_rate):
            logger.warning("%s: %s", sound.path or "The array", narrow)
        events = events_of(self._decisions, self._scores_of(sound), thresholds)
        return [replace(event, path=sound.path) for event in events]

    def embed(self, path: Audio, *, sample_rate: int | None = None, channel: int | None = None) -> TimedEmbeddings:
        """What the readout is given for each window. The arguments are those of `detect`."""
        sound = self._sound(path, sample_rate, channel)
        return sound.timed(self._outputs(sound, nn.Identity()))

    def _sound(self, audio: Audio, sample_rate: int | None, channel: int | None) -> Sound:
        return Sound.of(audio, sample_rate, prediction_settings(self.settings, self.settings.hop_seconds, channel))

    def _scores(self, path: str | Path, channel: int | None = None) -> WindowScores:
        return self._scores_of(self._sound(path, None, channel))

    def _scores_of(self, sound: Sound) -> WindowScores:
        logits = self._outputs(sound, self._model.network.head)
        # A file can turn out shorter than its header says, and reading it adds notes.
        sound = sound if sound.path is None else Sound.of(sound.path, None, sound.shape)
        return WindowScores(logits, sound.seconds, sound.sample_rate, sound.notes)

    def _outputs(self, sound: Sound, head: nn.Module) -> np.ndarray:
        """`head` of each window's embedding. The next windows are decoded while the model runs."""
        model, shape, network = self._model, sound.shape, self._model.network
        assert isinstance(network, PooledNetwork)
        runs = audiofeat.stream_windows(sound.source, shape, model.batch_size)

        def batches() -> Iterator[Tensor]:
            ahead = decoder.submit(next, runs, None)
            while run := ahead.result():
                ahead = decoder.submit(next, runs, None)
                samples = torch.from_numpy(run[1]).to(model.placement.device)
                yield head(network.embed_windows(samples, shape.segment_samples, shape.hop_samples))

        with ThreadPoolExecutor(1) as decoder, model.placement.evaluating(network), fast_products(model.placement):
            return gathered(batches())
