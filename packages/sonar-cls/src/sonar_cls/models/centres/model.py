"""A finished detection run as a tokeniser and a head. The tokeniser, and torch, load only for audio that is new."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import audiofeat
import numpy as np
from petl_methods.experiment.hardware import Hardware

from sonar_cls.models.centres.decoder import peaks_of
from sonar_cls.models.centres.head import CentreHead, split_rows
from sonar_cls.models.centres.kept_tokens import KeptTokens, TokenFile
from sonar_cls.models.model import Model, TimedEmbeddings, WindowModel
from sonar_cls.models.runs import HEAD, run_folder, trained_settings
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import Heard, Peaks
from sonar_cls.settings import CENTRES

if TYPE_CHECKING:
    from petl_methods.experiment.training import Placement

    from sonar_cls.models.centres.tokeniser import Tokeniser


class CentreModel(Model):
    _kept: KeptTokens | None = None

    @cached_property
    def head(self) -> CentreHead:
        return CentreHead.load(self.folder.path / HEAD)

    @cached_property
    def embedder(self) -> "tuple[Tokeniser, Placement]":
        from sonar_cls.models.centres.tokeniser import Tokeniser

        return self._built(lambda backbones, settings: Tokeniser(backbones, len(self.classes), settings))

    @property
    def network(self) -> "Tokeniser":
        return self.embedder[0]

    def plan(self, clips: Sequence[audiofeat.Clip], shape: audiofeat.FeatureSettings, parent: Path | None) -> None:
        width, step = len(self.head.parts[0].mean), self.head.layout.step
        self._kept = KeptTokens(parent, self.head.tokens, shape, self.hardware.precision, width, step)
        self._kept.plan(clips)

    def load(self, sound: Sound | None = None) -> None:
        if not (sound and self._kept_file(sound)):
            super().load()

    def scores(self, sound: Sound) -> Peaks:
        rate, head = sound.shape.sample_rate, self.head
        if file := self._kept_file(sound):
            found, heard = head.events(file.rows(), rate), file.heard
        else:
            found = head.events(self._kept.keeping(sound, self._rows(sound)) if self._kept else self._rows(sound), rate)
            heard = Heard.after(sound)
        return peaks_of(found, heard, head.rules, head.layout.step / rate)

    def embed(self, sound: Sound) -> TimedEmbeddings:
        tokens, spectra = split_rows(np.concatenate(list(self._rows(sound))))
        tokens[~spectra.any(axis=1)] = np.nan
        edges = np.arange(len(tokens) + 1) * self.head.layout.step / sound.shape.sample_rate
        return TimedEmbeddings(edges[:-1], np.minimum(edges[1:], sound.info.seconds), tokens)

    def _kept_file(self, sound: Sound) -> TokenFile | None:
        return self._kept.find(sound.source) if self._kept and isinstance(sound.source, audiofeat.Clip) else None

    def _rows(self, sound: Sound) -> Iterator[np.ndarray]:
        tokeniser, placement = self.embedder
        return tokeniser.rows(sound, placement)


def model_of(run: str | Path, task: str | None, backbone: str | None, hardware: Hardware | None) -> Model:
    """Of whichever kind the run is. The arguments are those of `Model`."""
    kind = CentreModel if trained_settings(run_folder(run), task).readout == CENTRES else WindowModel
    return kind(run, task, backbone, hardware)
