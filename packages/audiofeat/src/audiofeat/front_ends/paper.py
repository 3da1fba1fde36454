"""The HPT paper's spectrogram, which is also what image backbones are shown."""

import torch
from torch import Tensor

from audiofeat.front_ends.filters import slaney_filters
from audiofeat.front_ends.front_end import SpectralFrontEnd
from audiofeat.front_ends.spectra import CentredSpectra
from audiofeat.settings import FeatureSettings

_IMAGE_RANGE_DB = 80


def paper_spectra(settings: FeatureSettings) -> CentredSpectra:
    filters = slaney_filters(settings.bands, settings.window_samples, settings.sample_rate, *settings.frequency_range)
    return CentredSpectra(settings.frame_samples, filters)


def decibels(powers: Tensor) -> Tensor:
    return 10 * powers.clamp(min=1e-10).log10()


class ImageFrontEnd(SpectralFrontEnd):
    """Each segment's decibels, standardised."""

    keeps_level = False

    def __init__(self) -> None:
        super().__init__(paper_spectra(FeatureSettings("paper")))

    def scaled(self, powers: Tensor) -> Tensor:
        features = decibels(powers)
        # Without the floor, a stretch of digital silence would set the scale of the whole picture.
        features = features.maximum(features.amax((1, 2), keepdim=True) - _IMAGE_RANGE_DB)
        deviation, mean = torch.std_mean(features, (1, 2), keepdim=True)
        return (features - mean) / deviation.clamp(min=1)
