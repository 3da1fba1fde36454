"""Whisper's log-mel features, of the real samples alone: nothing is padded to 30 s."""

from torch import Tensor

from audiofeat.front_ends.filters import slaney_filters
from audiofeat.front_ends.front_end import SpectralFrontEnd
from audiofeat.front_ends.spectra import CentredSpectra

WINDOW, HOP = 400, 160
_RANGE_BELS = 8


class WhisperFrontEnd(SpectralFrontEnd):
    def __init__(self, bands: int = 80) -> None:
        super().__init__(CentredSpectra(HOP, slaney_filters(bands, WINDOW, 16000, 0, 8000)))
        self.recipe = f"whisper {bands}"

    def scaled(self, powers: Tensor) -> Tensor:
        bels = powers[..., :-1].clamp(min=1e-10).log10()
        return (bels.maximum(bels.amax((1, 2), keepdim=True) - _RANGE_BELS) + 4) / 4
