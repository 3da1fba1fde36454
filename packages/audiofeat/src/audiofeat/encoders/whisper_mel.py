"""The spectrogram that a whole Whisper reads, for captioners that bring their own encoder."""

import os
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from audiofeat.audio.arrays import Samples
from audiofeat.audio.files import StrPath
from audiofeat.audio.reading import probe
from audiofeat.backbones.backbone import identity_of
from audiofeat.encoders.waveform import Waveform
from audiofeat.encoders.windowed import WindowedEncoder
from audiofeat.errors import AudioError
from audiofeat.front_ends.whisper import HOP, WINDOW, WhisperFrontEnd
from audiofeat.settings import EncoderSettings

_BANDS = {"whisper-mel-80": 80, "whisper-mel-128": 128}
_SECONDS = 30
# Clips that were cut to 30 s often come out a little longer.
_SPARE_SECONDS = 0.5


class WhisperMelEncoder(WindowedEncoder):
    """A hundred frames a second, equal to the start of what transformers gives for the clip padded to 30 s.

    The frames that are left out all have the value of silence: 2 below the highest, and at least -1.5.
    """

    sample_rate = 16000
    longest_window = _SECONDS * sample_rate

    @staticmethod
    def accepts(name: str) -> bool:
        return name in _BANDS

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        if settings.output != "sequence" or settings.positions is not None:
            raise AudioError(f'"{settings.name}" gives every frame, so it needs output "sequence" and positions None')
        self.width = _BANDS[settings.name]
        self.front_end = WhisperFrontEnd(self.width).to(device)
        self.identity = identity_of("whisper-mel", {"bands": self.width, "channel": settings.channel})

    def features(self, windows: Tensor) -> Tensor:
        return self.front_end(F.pad(windows, (0, WINDOW + HOP))[:, : self.longest_window])

    def output(self, waveform: Waveform) -> Tensor:
        _check_length(len(waveform) / self.sample_rate, "the audio")
        return self.features(next(self._batches(waveform, range(1), len(waveform))))[0].T.contiguous().cpu()

    def check_source(self, source: str) -> None:
        _check_length(probe(source).seconds, source)
        super().check_source(source)

    def embed_source(self, source: str) -> Tensor:
        _check_length(probe(source).seconds, source)
        return super().embed_source(source)

    def embed_windows(
        self, audio: StrPath | ArrayLike, seconds: float, sample_rate: int | None = None
    ) -> Iterator[tuple[float, float, Tensor]]:
        _check_length(seconds, f"a window of {audio}" if isinstance(audio, str | os.PathLike) else "a window")
        return super().embed_windows(audio, seconds, sample_rate)

    def _pieces(self, window: Samples) -> list[Samples]:
        """The last window takes the remainder too, which may be more than fits."""
        return np.array_split(window, 1 + (len(window) > (_SECONDS + _SPARE_SECONDS) * self.sample_rate))


def _check_length(seconds: float, what: str) -> None:
    if seconds > _SECONDS + _SPARE_SECONDS:
        raise AudioError(f"{what} lasts {seconds:.1f} s, and Whisper hears at most {_SECONDS} s at once. Shorten it")
