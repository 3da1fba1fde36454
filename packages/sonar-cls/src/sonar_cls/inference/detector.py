"""A finished detection run, loaded to find events in new recordings."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware

from sonar_cls.corpora.event import Event
from sonar_cls.inference.model import Model
from sonar_cls.metrics.decisions import Decisions
from sonar_cls.metrics.peaks import LOWEST_SCORE
from sonar_cls.runs import DECISIONS
from sonar_cls.settings import TrainSettings, prediction_settings
from sonar_cls.training.pooled_network import PooledNetwork


@dataclass(frozen=True)
class WindowScores:
    """All that the model says of a recording that lasts `seconds`: float32 `logits` (windows, classes)."""

    logits: np.ndarray
    seconds: float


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
        path: str | Path,
        *,
        threshold: float | None = None,
        false_alarms_per_hour: float | None = None,
        channel: int | None = None,
    ) -> list[Event]:
        """The events in a recording of any length, in order of time.

        Args:
            path: An audio file.
            threshold: The lowest score to report. By default each class's own, for the best F1 in validation.
            false_alarms_per_hour: Take each class's threshold from this rate in validation instead.
            channel: The channel to use, from 0. By default as in training.
        """
        thresholds = thresholds_of(self._decisions, threshold, false_alarms_per_hour)
        events = events_of(self._decisions, self._scores(path, channel), thresholds)
        return [replace(event, path=str(path)) for event in events]

    def _scores(self, path: str | Path, channel: int | None = None) -> WindowScores:
        """The next windows are decoded while the model runs."""
        model, shape = self._model, prediction_settings(self.settings, self.settings.hop_seconds, channel)
        network, seconds = model.network, audiofeat.probe(path).seconds
        assert isinstance(network, PooledNetwork)
        runs = audiofeat.stream_windows(audiofeat.Clip(str(path)), shape, model.batch_size)
        # One growing block: small arrays kept between large ones fragment the heap, which then grows with the file.
        logits = bytearray()
        with ThreadPoolExecutor(1) as decoder, model.placement.evaluating(network):
            ahead = decoder.submit(next, runs, None)
            while run := ahead.result():
                ahead = decoder.submit(next, runs, None)
                samples = torch.from_numpy(run[1]).to(model.placement.device)
                vectors = network.embed_windows(samples, shape.segment_samples, shape.hop_samples)
                logits += network.head(vectors).cpu().numpy().tobytes()
        return WindowScores(np.frombuffer(logits, np.float32).reshape(-1, len(self.classes)), seconds)


def thresholds_of(
    decisions: Decisions, threshold: float | None, false_alarms_per_hour: float | None
) -> dict[str, float]:
    if threshold is not None and false_alarms_per_hour is not None:
        raise InputError("give threshold or false_alarms_per_hour, not both.")
    if threshold is not None:
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is a probability, from 0 to 1, not {threshold:g}.")
        return dict.fromkeys(decisions.shapes, max(threshold, LOWEST_SCORE))
    if false_alarms_per_hour is None:
        return decisions.thresholds
    if not 0 <= false_alarms_per_hour < float("inf"):
        raise InputError(f"false_alarms_per_hour must be 0 or more, not {false_alarms_per_hour:g}.")
    return decisions.thresholds_for(false_alarms_per_hour)


def events_of(decisions: Decisions, scores: WindowScores, thresholds: Mapping[str, float] | None = None) -> list[Event]:
    """Without thresholds, every peak. No model is needed."""
    events = decisions.events(scores.logits, decisions.hop * np.arange(len(scores.logits)), scores.seconds)
    return [event for event in events if thresholds is None or (event.score or 0.0) >= thresholds[event.label]]
