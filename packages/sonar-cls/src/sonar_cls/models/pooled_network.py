"""The network that reads every block of one or more backbones."""

from collections.abc import Sequence

import audiofeat
import torch
from petl_methods.readouts import Head, pooled
from torch import Tensor, nn

from sonar_cls.models.augment import masked
from sonar_cls.settings import TrainSettings, window_level


class PooledNetwork(nn.Module):
    """Waveforms (batch, samples) -> logits (batch, classes). Each backbone applies its own front end."""

    trained_whole = ("head",)

    def __init__(self, backbones: Sequence[audiofeat.Backbone], classes: int, settings: TrainSettings) -> None:
        super().__init__()
        self.prepare = nn.Identity()
        self.backbone = nn.ModuleList(backbones)
        self.backbones = tuple(backbones)
        for each in backbones:
            each.final_norm = nn.Identity()  # Unused weights would stall a distributed backward pass.
            each.gradient_checkpointing = settings.hardware.gradient_checkpointing
        self.poolings, self.level = str(settings.readout).split("+"), window_level(settings)
        self.features = len(self.poolings) * sum(each.width * len(each.layers) for each in backbones)
        self.head = Head(self.features, classes)
        self.augment = settings.augment

    def skip_unused_tokens(self) -> None:
        """Every token is pooled, so none can be skipped."""

    def embed(self, waveforms: Tensor) -> Tensor:
        """(batch, features): backbone by backbone, block by block, pooling by pooling."""
        return self._pooled([each.prepare(waveforms, level=self.level) for each in self.backbones])

    def embed_windows(self, samples: Tensor, length: int, hop: int) -> Tensor:
        """`embed` of the overlapping windows of (samples,), with the front ends run once over them all."""
        return self._pooled([each.prepare_windows(samples, length, hop, level=self.level) for each in self.backbones])

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.head(self.embed(waveforms))

    def _pooled(self, inputs: Sequence[Tensor]) -> Tensor:
        vectors = []
        for backbone, features in zip(self.backbones, inputs, strict=True):
            if self.training and features.ndim == 3:
                features = masked(features, self.augment)
            vectors.append(pooled(backbone.blocks(features, patchout=self.augment.patchout), self.poolings))
        return torch.cat(vectors, dim=1)
