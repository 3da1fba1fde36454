"""The HPT paper's network: normalised log-mel features, one spectrogram backbone, and a head on its class token."""

import math
from collections.abc import Iterable

import audiofeat
import petl_methods as petl
import torch
from torch import Tensor, nn

from sonar_cls.models.augment import masked
from sonar_cls.settings import TrainSettings, feature_settings

_RANGE = {"paper": 80.0, "kaldi": 8 * math.log(10)}  # 80 dB, in each front end's unit.


class FixedNorm(nn.Module):
    """Standardises (batch, bands, frames) with statistics that training does not change."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bands: int, like_ast: bool) -> None:
        super().__init__()
        self.like_ast = like_ast
        self.register_buffer("mean", torch.zeros(bands, 1))
        self.register_buffer("deviation", torch.ones(bands, 1))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Per band; or, as AST was pretrained, over all bands and to a deviation of one half."""
        count, moments = 0, torch.zeros(2, len(self.mean), dtype=torch.float64)
        for batch in batches:
            count += batch.shape[0] * batch.shape[2]
            moments += torch.stack([batch.double().sum(dim=(0, 2)), batch.double().square().sum(dim=(0, 2))])
        mean, square = (moments.mean(dim=1, keepdim=True) if self.like_ast else moments) / count
        deviation = (square - mean.square()).clamp(min=0).sqrt()
        # A band that is empty in training, such as one above the recordings' bandwidth, must not be magnified.
        deviation = deviation.clamp(min=max(0.1 * deviation.max().item(), 1e-3))
        self.mean.copy_(mean[:, None])
        self.deviation.copy_(deviation[:, None] * (2 if self.like_ast else 1))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation


class SegmentNorm(nn.Module):
    """Standardises each segment by itself, so that neither a recorder's gain nor the training part plays a part."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.range, self.spread = _RANGE[settings.front_end or "paper"], 2 if settings.front_end == "kaldi" else 1
        self.flattens = settings.level == "flatten"

    def forward(self, features: Tensor) -> Tensor:
        features = features.maximum(features.amax((1, 2), keepdim=True) - self.range)
        features = features - features.mean(2 if self.flattens else (1, 2), keepdim=True)
        return features / (self.spread * features.std((1, 2), keepdim=True).clamp(min=self.range / 80))


class TokenNetwork(nn.Module):
    """Log-mel features (batch, bands, frames) -> logits (batch, classes)."""

    trained_whole = ("normalise", "head")

    def __init__(self, backbone: audiofeat.Backbone, classes: int, settings: TrainSettings) -> None:
        super().__init__()
        self.prepare = audiofeat.LogMel(feature_settings(settings))
        self.normalise: nn.Module = (
            SegmentNorm(settings)
            if settings.level not in (None, "keep")
            else FixedNorm(settings.bands, like_ast=settings.front_end == "kaldi")
            if settings.normalise == "fixed"
            else nn.BatchNorm1d(settings.bands)
        )
        self.backbone, self.features = backbone, backbone.width
        if not settings.final_norm:
            backbone.final_norm = nn.Identity()
        backbone.gradient_checkpointing = settings.hardware.gradient_checkpointing
        self.head = nn.Sequential(nn.LayerNorm(backbone.width), nn.Linear(backbone.width, classes))
        self.augment = settings.augment
        self.special_only = False

    def skip_unused_tokens(self) -> None:
        """Call once tuned: the head reads only the special tokens, so the last block may be able to skip the rest."""
        self.special_only = not petl.needs_all_tokens(self)

    def embed(self, features: Tensor) -> Tensor:
        """The mean of the special tokens: (batch, width)."""
        features = self.normalise(features)
        if self.training:
            features = masked(features, self.augment)
        tokens = self.backbone(features, patchout=self.augment.patchout, special_only=self.special_only)
        return self.backbone.final_norm(tokens[:, : self.backbone.special_tokens]).mean(dim=1)

    def embed_windows(self, samples: Tensor, length: int, hop: int) -> Tensor:
        """`embed` of every `hop`-th window of (samples,), less its mean."""
        windows = samples.unfold(0, length, hop)
        return self.embed(self.prepare(windows - windows.mean(dim=1, keepdim=True)))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.embed(features))
