"""A finished detection run, loaded to find events in new recordings."""

import logging
from dataclasses import replace
from pathlib import Path

from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.centres.model import model_of
from sonar_cls.models.decisions import Decisions
from sonar_cls.models.event_decoder import (
    classes_out_of_band,
    events_of,
    out_of_band_note,
    threshold_caveats,
    thresholds_of,
)
from sonar_cls.models.model import TimedEmbeddings
from sonar_cls.models.runs import DECISIONS
from sonar_cls.models.sounds import Audio, Sound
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
        self._model = model_of(run, "detect", backbone, hardware)
        self._decisions = Decisions.load(self._model.folder.path / DECISIONS)
        self._model.load()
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
        scores = self._model.scores(sound)
        for caveat in threshold_caveats(self._decisions, threshold, false_alarms_per_hour):
            logger.warning("%s", caveat)
        if lost := classes_out_of_band(self._decisions, sound.shape.frequency_range[1], scores.sample_rate):
            logger.warning("%s: %s", sound.path or "The array", out_of_band_note(lost, scores.sample_rate))
        if scores.silence_note:
            logger.warning("%s: %s", sound.path or "The array", scores.silence_note)
        return [replace(event, path=sound.path) for event in events_of(self._decisions, scores, thresholds)]

    def embed(self, path: Audio, *, sample_rate: int | None = None, channel: int | None = None) -> TimedEmbeddings:
        """What the head is given: a token for each step in time. The arguments are those of `detect`."""
        return self._model.embed(self._sound(path, sample_rate, channel))

    def _sound(self, audio: Audio, sample_rate: int | None, channel: int | None) -> Sound:
        return Sound.of(audio, prediction_settings(self.settings, self.settings.hop_seconds, channel), sample_rate)
