"""A finished run, loaded to classify new recordings."""

from pathlib import Path

from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.model import TimedEmbeddings, WindowModel
from sonar_cls.models.sounds import Audio, Sound
from sonar_cls.models.timeline import Timeline, timeline_of
from sonar_cls.settings import TrainSettings, prediction_settings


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
        self._model = WindowModel(run, "classify", backbone, hardware)
        self._model.load()
        self._model.warn_if_it_cannot_refuse()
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
        sound = Sound.of(path, prediction_settings(self.settings, hop_seconds, channel), sample_rate)
        return timeline_of(Path(sound.path or "<samples>"), self.classes, self._model.scores(sound))

    def embed(
        self,
        path: Audio,
        *,
        sample_rate: int | None = None,
        hop_seconds: float | None = None,
        channel: int | None = None,
    ) -> TimedEmbeddings:
        """What the readout is given for each segment. The arguments are those of `predict`."""
        return self._model.embed(Sound.of(path, prediction_settings(self.settings, hop_seconds, channel), sample_rate))
