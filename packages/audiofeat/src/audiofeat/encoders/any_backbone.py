"""Any backbones that `load_backbone` loads, as an encoder."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from audiofeat.backbones.backbone import Backbone
from audiofeat.backbones.loading import load_backbone
from audiofeat.backbones.names import backbone_names
from audiofeat.encoders.windowed import WindowedEncoder
from audiofeat.errors import AudioError
from audiofeat.settings import EncoderSettings

_COLUMNS_PER_SECOND = 10


class BackboneEncoder(WindowedEncoder):
    """One whole backbone with a class token gives its last block. Any other choice gives every block, side by side.

    Those are read at one loudness, and each block's tokens are standardised, since their scale grows with depth.
    """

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
        names = backbone_names(settings.name)
        self._backbones = [
            load_backbone(f"{source}:{blocks}" if blocks else source, patch_stride=settings.patch_stride)
            for source, blocks in names
        ]
        self.backbone, *others = self._backbones
        self._reads_every_block = bool(others or names[0][1] or not self.backbone.special_tokens)
        self.width = sum(each.width * (len(each.layers) if self._reads_every_block else 1) for each in self._backbones)
        self.sample_rate = self.backbone.sample_rate
        self.shortest_window = max(each.lengths[0] for each in self._backbones)
        self.longest_window = int(min(10 * self.sample_rate, *(each.lengths[1] for each in self._backbones)))
        self.scene_hop = self.longest_window // 4
        self._freeze("blocks" if self._reads_every_block else "backbone", *others)

    def _facts(self) -> dict[str, Any]:
        return {"backbones": [each._facts for each in self._backbones]} if self._reads_every_block else super()._facts()

    def features(self, windows: Tensor) -> Tensor:
        return self.backbone.prepare(windows)

    def summarise(self, windows: Tensor) -> Tensor:
        return self._time_columns(windows).mean(1) if self._reads_every_block else super().summarise(windows)

    def _time_columns(self, windows: Tensor) -> Tensor:
        if not self._reads_every_block:
            return super()._time_columns(windows)
        windows = F.pad(windows, (0, max(0, self.shortest_window - windows.shape[1])))
        columns = max(1, round(_COLUMNS_PER_SECOND * windows.shape[1] / self.sample_rate))
        return torch.cat([_block_columns(each, windows, columns) for each in self._backbones], dim=2)


def _block_columns(backbone: Backbone, windows: Tensor, columns: int) -> Tensor:
    """(batch, samples) -> (batch, columns, blocks * width), averaged over frequency."""
    blocks = backbone.blocks(backbone.prepare(windows, level="ignore"))
    tokens = torch.cat([F.layer_norm(each, each.shape[2:]) for each in blocks], dim=2)
    over_time = tokens.unflatten(1, backbone._grid(windows.shape[1])).mean(1)
    return F.adaptive_avg_pool1d(over_time.mT, columns).mT
