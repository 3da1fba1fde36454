"""Which network the settings describe."""

from dataclasses import replace

import audiofeat
import petl_methods as petl
from petl_methods import InputError
from petl_methods.experiment.training import Placement

from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.token_network import TokenNetwork
from sonar_cls.settings import POOLINGS, TOKEN, TrainSettings, is_pooled, joined_backbones

Network = TokenNetwork | PooledNetwork
_TOKEN_ONLY = ("front_end", "bands", "max_frequency", "normalise", "final_norm")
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


def default_poolings(settings: TrainSettings) -> str:
    """A brief event hardly moves a window's mean, so detection takes the maximum too."""
    return "+".join(POOLINGS if settings.task == "detect" else POOLINGS[:2])


def refuse_token_settings(settings: TrainSettings) -> None:
    if changed := [name for name in _TOKEN_ONLY if getattr(settings, name) != getattr(TrainSettings(), name)]:
        raise InputError(
            f"`{changed[0]}` applies only to the token readout, since under a pooled one each backbone has its own "
            "front end. Leave it out; `sample_rate` sets the band."
        )


def resolved_for_backbones(settings: TrainSettings, backbones: list[audiofeat.Backbone]) -> TrainSettings:
    """Fills in the readout and what follows from it, and refuses settings that it would ignore."""
    has_token = len(backbones) == 1 and backbones[0].special_tokens > 0
    readout = settings.readout or (TOKEN if has_token and settings.task == "classify" else default_poolings(settings))
    if settings.refit and not (readout != TOKEN and is_frozen(settings)):
        raise InputError("`refit` is for a pooled readout with `method` linear. A tuning needs its validation part.")
    if readout != TOKEN:
        refuse_token_settings(settings)
        return replace(settings, readout=readout, level=settings.level or "ignore")
    if not has_token:
        raise InputError(f"`readout` token needs one backbone that has a class token, unlike {settings.backbone}.")
    if settings.penalty is not None:
        raise InputError("`penalty` is for a pooled readout. Set `readout` to mean+deviation, or use `weight_decay`.")
    if settings.normalise == "batch" and settings.level not in (None, "keep"):
        raise InputError(f"`level` {settings.level} standardises each segment, so it cannot go with `normalise` batch.")
    assert settings.sample_rate is not None
    return replace(
        settings,
        readout=TOKEN,
        level=settings.level or ("ignore" if is_frozen(settings) else "keep"),
        max_frequency=settings.max_frequency or settings.sample_rate / 2,
    )
