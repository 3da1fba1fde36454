"""The power in each band and frame of a waveform, and of many overlapping windows at the cost of about one pass."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from audiofeat.front_ends.filters import BandPowers


class Spectra(nn.Module):
    """Waveforms (batch, samples) -> power (batch, bands, frames)."""

    window: Tensor

    def __init__(self, window: Tensor, hop: int, filters: Tensor) -> None:
        super().__init__()
        self.hop, self.fft_size = hop, 2 * (len(filters) - 1)
        self.band_powers = BandPowers(filters)
        self.register_buffer("window", window, persistent=False)

    def of_windows(self, samples: Tensor, windows: Tensor, hop: int) -> Tensor:
        """What `forward(windows)` gives, where those are `samples` cut every `hop`, each less its own mean."""
        return self(windows)

    def can_share(self, windows: Tensor, hop: int) -> bool:
        return hop % self.hop == 0 and len(windows) > 1 and windows.shape[1] >= max(2 * hop, 3 * len(self.window))


class CentredSpectra(Spectra):
    """Frames under a periodic Hann window, centred on every `hop`-th sample, with the waveform's ends mirrored."""

    def __init__(self, hop: int, filters: Tensor) -> None:
        super().__init__(torch.hann_window(2 * (len(filters) - 1)), hop, filters)

    def forward(self, waveforms: Tensor) -> Tensor:
        window = self.window.float()
        return self.band_powers(
            torch.stft(waveforms.float(), self.fft_size, self.hop, window=window, return_complex=True).mT
        )

    def of_windows(self, samples: Tensor, windows: Tensor, hop: int) -> Tensor:
        if not self.can_share(windows, hop):
            return self(windows)
        half, length = self.fft_size // 2, windows.shape[1]
        first, stop = -(-half // self.hop), (length - half) // self.hop + 1

        def per_window(frames: Tensor) -> Tensor:
            return frames.unfold(1, stop - first, hop // self.hop)[:, : len(windows)].transpose(0, 1)

        # Frames that lie inside a window are its neighbours' too. Its mean shows only in their two lowest bins.
        shared = self._transform(samples[first * self.hop - half :].unfold(0, self.fft_size, self.hop))
        means = samples[::hop][: len(windows)] - windows[:, 0]
        of_constant = samples.new_tensor([half, -half / 2])
        lowest = per_window(shared[:, :2].T) - means[:, None, None] * of_constant[:, None]
        lowest = lowest.real.square() + lowest.imag.square()
        shared[:, :2] = 0
        inner = per_window(self.band_powers(shared[None])[0]) + self.band_powers.filters[:, :2] @ lowest

        mirrored = F.pad(windows, (half, half), mode="reflect").unfold(1, self.fft_size, self.hop)
        ends = self.band_powers(self._transform(torch.cat([mirrored[:, :first], mirrored[:, stop:]], dim=1)))
        return torch.cat([ends[..., :first], inner, ends[..., first:]], dim=2)

    def _transform(self, frames: Tensor) -> Tensor:
        return torch.fft.rfft(frames * self.window)
