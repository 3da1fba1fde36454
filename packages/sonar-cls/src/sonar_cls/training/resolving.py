"""Filling in the settings that the user left to the data and the backbone."""

import logging
from dataclasses import replace

import audiofeat
import petl_methods as petl
from petl_methods import InputError
from petl_methods.experiment.training import Recipe

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.networks import is_frozen, load_backbones
from sonar_cls.paths import absolute
from sonar_cls.settings import (
    AUDIOSET_BACKBONE,
    CENTRES,
    RANKS,
    SMALL_BACKBONE,
    SMALL_PATCH_STRIDE,
    TOKEN,
    USUAL_POOLINGS,
    TrainSettings,
    is_papers_recipe,
    is_pooled,
)
from sonar_cls.training.scales import USUAL_RATE, USUAL_SECONDS, windowing_of

logger = logging.getLogger(__name__)

# Of half a file's rate. Resampling leaves the band whole only up to here.
_WHOLE_BAND = 0.9
# Kaldi's window is too short to divide a narrower band into mel bands.
_NARROWEST_FOR_KALDI = 3500


def token_settings(settings: TrainSettings) -> list[str]:
    """The names of those given that only the token readout can use."""
    given = {"readout": settings.readout == TOKEN, "front_end": settings.front_end == "kaldi"}
    names = ("bands", "normalise", "final_norm")
    given |= {name: getattr(settings, name) != getattr(TrainSettings, name) for name in names}
    return [name for name, is_given in given.items() if is_given]


def require_classifiers_settings(settings: TrainSettings) -> None:
    for name, value in (("select", "average_precision"), ("level", RANKS), ("readout", CENTRES)):
        if getattr(settings, name) == value:
            raise InputError(f"`{name}` {value} is for detection. Leave it out, or choose another.")


def with_backbones(
    settings: TrainSettings, manifest: Manifest
) -> tuple[TrainSettings, list[audiofeat.Backbone], list[str]]:
    """The settings with the backbones named, those loaded, and a note if the default could not be had."""
    small = replace(settings, backbone=SMALL_BACKBONE, patch_stride=settings.patch_stride or SMALL_PATCH_STRIDE)
    name = settings.backbone or AUDIOSET_BACKBONE
    is_default = not settings.backbone
    if is_default and manifest.synthetic:
        return with_backbones(small, manifest)
    try:
        backbones = load_backbones(name, settings.patch_stride)
    except audiofeat.WeightsError as error:
        if not is_default or is_papers_recipe(settings):
            raise
        logger.debug("%s", error)
        note = f"The AudioSet AST ({name}) cannot be had here, so the backbone is {SMALL_BACKBONE}."
        return *with_backbones(small, manifest)[:2], [note]
    return replace(settings, backbone=audiofeat.absolute_backbones(name)), backbones, []


def resolved(
    settings: TrainSettings, manifest: Manifest, split: Split, backbones: list[audiofeat.Backbone]
) -> TrainSettings:
    """Fills in the readout and what follows from it, and refuses settings that it would ignore."""
    require_classifiers_settings(settings)
    has_token = len(backbones) == 1 and backbones[0].special_tokens > 0
    readout = settings.readout or (TOKEN if has_token else USUAL_POOLINGS)
    if petl.parse(settings.method) != (petl.LinearProbe(),) and not all(each.is_tunable for each in backbones):
        raise InputError(f"{settings.backbone} cannot be tuned. Leave `method` out, or set it to linear.")
    if settings.refit and not (readout != TOKEN and is_frozen(settings)):
        raise InputError("`refit` is for a pooled readout with `method` linear. A tuning needs its validation part.")
    if readout == TOKEN and not has_token:
        raise InputError(f"`readout` token needs one backbone that has a class token, unlike {settings.backbone}.")
    settings = replace(
        settings,
        readout=readout,
        epochs=settings.epochs or (10 if manifest.synthetic else 200),
        annotations=settings.annotations and absolute(settings.annotations),
    )
    if readout == TOKEN:
        return _for_token(settings, manifest, split, backbones[0])
    if given := token_settings(settings):
        raise InputError(
            f"`{given[0]}` applies only to the token readout, which classifies with one AST, ViT or DINOv2. Here every "
            "block is read, behind the backbone's own front end. Leave it out."
        )
    windowing = windowing_of(manifest, split, settings, backbones)
    return replace(windowing.applied(settings, windowing.rates[0]), level=settings.level or "ignore")


def _for_token(
    settings: TrainSettings, manifest: Manifest, split: Split, backbone: audiofeat.Backbone
) -> TrainSettings:
    if settings.penalty is not None:
        raise InputError("`penalty` is for a pooled readout. Set `readout` to mean+deviation, or use `weight_decay`.")
    if settings.normalise == "batch" and settings.level not in (None, "keep"):
        raise InputError(f"`level` {settings.level} standardises each segment, so it cannot go with `normalise` batch.")
    rate = settings.sample_rate or manifest.sample_rate or USUAL_RATE
    seconds = settings.segment_seconds or manifest.segment_seconds or USUAL_SECONDS
    settings = replace(settings, sample_rate=rate, segment_seconds=seconds)
    if (top := settings.max_frequency) is None:
        held = windowing_of(manifest, split, settings, [backbone]).top
        top = rate / 2 if held >= rate / 2 else _WHOLE_BAND * held
    # Only a grid that was learned on audio has a stride.
    has_own = getattr(backbone.embeddings, "grid_stride", None) and top >= _NARROWEST_FOR_KALDI
    return replace(
        settings,
        max_frequency=top,
        front_end=settings.front_end or ("kaldi" if has_own else "paper"),
        level=settings.level or ("ignore" if is_frozen(settings) else "keep"),
    )


def batch_size_of(settings: TrainSettings, manifest: Manifest, training_segments: int) -> int:
    if isinstance(settings.batch_size, int):
        return settings.batch_size
    size = manifest.batch_size
    while settings.batch_size == "auto" and size > 8 and training_segments < 12 * size:
        size //= 2
    return size


def recipe_of(settings: TrainSettings, manifest: Manifest, training_segments: int) -> Recipe:
    trains_backbone = any(isinstance(method, petl.Full | petl.Freeze) for method in petl.parse(settings.method))
    assert settings.epochs is not None
    return Recipe(
        epochs=settings.epochs,
        batch_size=batch_size_of(settings, manifest, training_segments),
        learning_rate=settings.learning_rate or (1e-5 if trains_backbone else 3e-4 if is_pooled(settings) else 1e-3),
        weight_decay=settings.weight_decay,
        schedule=settings.schedule,
        warmup=0.05 if settings.schedule == "cosine" else 0.0,
        select=settings.select,
        patience=settings.patience,
        seed=settings.seed,
    )
