"""The front end of models that take the samples themselves."""

from torch import Tensor

from audiofeat.front_ends.front_end import FrontEnd, power_gain
from audiofeat.settings import Level


class WaveformFrontEnd(FrontEnd):
    """Standardises each waveform if the model was trained so. It has no bands, so "flatten" is "ignore"."""

    def __init__(self, standardises: bool) -> None:
        super().__init__()
        self.keeps_level = not standardises

    def forward(self, waveforms: Tensor, level: Level = "keep") -> Tensor:
        waveforms = waveforms.float() * power_gain(waveforms.float(), level).sqrt()[:, None]
        if self.keeps_level:
            return waveforms
        centred = waveforms - waveforms.mean(dim=1, keepdim=True)
        return centred / (centred.square().mean(dim=1, keepdim=True) + 1e-7).sqrt()
