"""Which network the settings describe."""

import audiofeat
import petl_methods as petl
from petl_methods.experiment.training import Placement

from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.settings import TrainSettings, is_pooled, joined_backbones

Network = TokenNetwork | PooledNetwork
# A CPU is fastest at about 1,250 tokens, beyond which a block's activations outgrow its cache. A GPU needs far more.
_BATCH_SAMPLES = {"cpu": 400_000, "cuda": 10_240_000}


def batch_size(placement: Placement, shape: audiofeat.FeatureSettings) -> int:
    return max(1, _BATCH_SAMPLES[placement.device.type] // shape.segment_samples)


def load_backbones(names: str, patch_stride: int | None) -> list[audiofeat.Backbone]:
    return [
        audiofeat.load_backbone(joined_backbones([name]), patch_stride=patch_stride)
        for name in audiofeat.backbone_names(names)
    ]


def build_network(backbones: list[audiofeat.Backbone], classes: int, resolved: TrainSettings) -> Network:
    if is_pooled(resolved):
        return PooledNetwork(backbones, classes, resolved)
    return TokenNetwork(backbones[0], classes, resolved)


def is_frozen(settings: TrainSettings) -> bool:
    """Whether a segment's embedding is the same at every step, so that it can be stored."""
    is_plain = settings.normalise == "fixed" and settings.augment == TrainSettings().augment
    return is_plain and petl.parse(settings.method) == (petl.LinearProbe(),)
