"""Log-mel features with a front end, bands and a rate of the user's choice."""

from collections.abc import Callable

from torch import Tensor, nn

from audiofeat.front_ends.kaldi import KaldiSpectra, natural_logs
from audiofeat.front_ends.paper import decibels, paper_spectra
from audiofeat.front_ends.spectra import Spectra
from audiofeat.settings import FeatureSettings

# Each has its framing under the same name in `FRAMINGS`.
LOG_MELS: dict[str, tuple[Callable[[FeatureSettings], Spectra], Callable[[Tensor], Tensor]]] = {
    "paper": (paper_spectra, decibels),
    "kaldi": (KaldiSpectra, natural_logs),
}


class LogMel(nn.Module):
    """Waveforms (batch, samples) -> log-mel features (batch, bands, frames), float32 and not normalised.

    The "paper" front end gives decibels; "kaldi" gives natural logarithms, as `ASTFeatureExtractor` does before it
    pads and normalises.

    "paper" has a centred Hann window and Slaney bands from 1 Hz, and gives `10 log10(max(power, 1e-10))`, as librosa
    does. "kaldi" has pre-emphasis and bands from 20 Hz. There can be 512 bands.
    """

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.settings = settings
        make_spectra, self._logarithm = LOG_MELS[settings.front_end]
        self._spectra = make_spectra(settings)

    @property
    def window(self) -> Tensor:
        return self._spectra.window

    @property
    def band_frequencies(self) -> Tensor:
        """Where each band peaks, in Hz: (bands,). An empty band has 0."""
        return self._spectra.band_powers.filters.argmax(1) * self.settings.sample_rate / self._spectra.fft_size

    @property
    def empty_bands(self) -> int:
        """How many bands are so narrow that they fall between the transform's bins, and so never hold anything."""
        return int((self._spectra.band_powers.filters.amax(1) == 0).sum())

    def forward(self, waveforms: Tensor) -> Tensor:
        return self._logarithm(self._spectra(waveforms))
