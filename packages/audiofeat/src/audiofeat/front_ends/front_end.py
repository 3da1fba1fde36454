"""What turns waveforms into a pretrained backbone's input."""

from typing import get_args

import torch
from torch import Tensor, nn

from audiofeat.errors import AudioError
from audiofeat.front_ends.spectra import Spectra
from audiofeat.settings import Level

# The mean square to which a segment is brought when its level is to be ignored: -20 dB, as ordinary recordings are.
_USUAL_POWER = 0.01
_SILENCE = 1e-30
# Flattening raises no band by more than this against the loudest, so that an empty one stays empty.
_FLATTENED_RANGE = 1e-6


def power_gain(waveforms: Tensor, level: Level) -> Tensor:
    """(batch,) what each waveform's power is multiplied by."""
    if level not in get_args(Level):
        raise AudioError(f"level must be one of {', '.join(get_args(Level))}, got {level!r}")
    if level == "keep":
        return torch.ones_like(waveforms[:, 0])
    return _USUAL_POWER / waveforms.square().mean(dim=1).clamp(min=_SILENCE)


class FrontEnd(nn.Module):
    """Waveforms (batch, samples) -> features, in float32 even under autocast. It has no weights."""

    keeps_level = True
    recipe: str | None = None

    def forward(self, waveforms: Tensor, level: Level = "keep") -> Tensor:
        raise NotImplementedError

    def of_windows(self, samples: Tensor, length: int, hop: int, level: Level) -> Tensor:
        """The features of each `length` samples, every `hop`, less their own mean."""
        return self(_windows(samples, length, hop), level)


class SpectralFrontEnd(FrontEnd):
    """A subclass gives the `spectra`, and how they are `scaled`."""

    def __init__(self, spectra: Spectra) -> None:
        super().__init__()
        self.spectra = spectra

    def scaled(self, powers: Tensor) -> Tensor:
        """Power (batch, bands, frames) -> what the backbone was trained on."""
        raise NotImplementedError

    def forward(self, waveforms: Tensor, level: Level = "keep") -> Tensor:
        return self._levelled(self.spectra(waveforms), waveforms.float(), level)

    def of_windows(self, samples: Tensor, length: int, hop: int, level: Level) -> Tensor:
        windows = _windows(samples, length, hop)
        with torch.autocast(samples.device.type, enabled=False):
            return self._levelled(self.spectra.of_windows(samples, windows, hop), windows, level)

    def _levelled(self, powers: Tensor, waveforms: Tensor, level: Level) -> Tensor:
        powers = powers * power_gain(waveforms, level)[:, None, None]
        if level == "flatten":
            # The geometric mean, which a brief call hardly moves.
            floor = (powers.amax((1, 2), keepdim=True) * _FLATTENED_RANGE**2).clamp(min=_SILENCE)
            steady = powers.maximum(floor).log().mean(dim=2, keepdim=True).exp()
            powers = powers * (_USUAL_POWER / steady.maximum(steady.amax(1, keepdim=True) * _FLATTENED_RANGE))
        return self.scaled(powers)


def _windows(samples: Tensor, length: int, hop: int) -> Tensor:
    windows = samples.unfold(0, length, hop)
    return windows - windows.mean(dim=1, keepdim=True)
