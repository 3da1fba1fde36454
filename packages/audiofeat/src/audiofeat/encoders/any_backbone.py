"""Any backbone that `load_backbone` loads, as an encoder."""

import torch
from torch import Tensor

from audiofeat.backbones.checkpoints import load_backbone
from audiofeat.encoders.windowed import WindowedEncoder
from audiofeat.errors import AudioError
from audiofeat.front_ends.mel import LogMel
from audiofeat.settings import EncoderSettings, FeatureSettings

# The statistics of Kaldi features over AudioSet. AST was trained on (x - mean) / (2 * deviation).
_AUDIOSET_MEAN, _AUDIOSET_DEVIATION = -4.2677393, 4.5689974
_IMAGE_RANGE_DB = 80


class BackboneEncoder(WindowedEncoder):
    """An AST hears the features that it was trained on. An image model sees each window's standardised decibels."""

    sample_rate = 16000
    longest_window = 10 * sample_rate
    scene_hop = longest_window // 4

    @staticmethod
    def accepts(name: str) -> bool:
        return True

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        if settings.output not in ("sequence", "scene"):
            raise AudioError(
                f'output "{settings.output}" is PaSST\'s alone: its 160 ms window is shorter than a patch of '
                f'"{settings.name}". Choose "sequence" or "scene".'
            )
        self.backbone = load_backbone(settings.name, patch_stride=settings.patch_stride)
        self.width = self.backbone.width
        front_end = FeatureSettings("paper" if self.backbone.embeddings.grid_stride is None else "kaldi")
        self.log_mel = LogMel(front_end)
        patch_frames = self.backbone.embeddings.patch[1]
        self.shortest_window = front_end.window_samples + (patch_frames - 1) * front_end.frame_samples
        self._freeze("backbone", self.log_mel)

    def features(self, windows: Tensor) -> Tensor:
        features = self.log_mel(windows)
        if self.log_mel.settings.front_end == "kaldi":
            return (features - _AUDIOSET_MEAN) / (2 * _AUDIOSET_DEVIATION)
        # Without the floor, a stretch of digital silence would set the scale of the whole picture.
        features = features.maximum(features.amax((1, 2), keepdim=True) - _IMAGE_RANGE_DB)
        deviation, mean = torch.std_mean(features, (1, 2), keepdim=True)
        return (features - mean) / deviation.clamp(min=1)
