"""Everything that decides a training run. Imports nothing heavy."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from audiofeat import FeatureSettings
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import WithPresets, require_positive

from sonar_cls.corpora.manifest import Manifest
from sonar_cls.presets import PRESETS
from sonar_cls.splits.splitting import SplitSettings

AUDIOSET_BACKBONE = "MIT/ast-finetuned-audioset-10-10-0.4593"
SMALL_BACKBONE = "facebook/dinov2-small"
FEATURE_NAMES = tuple(each.name for each in fields(FeatureSettings))


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to the training segments. All are off by default.

    Args:
        time_mask: SpecAugment: each of two masks hides up to this many frames.
        band_mask: SpecAugment: each of two masks hides up to this many mel bands.
        mixup: Blend pairs of segments and their labels, in shares drawn from Beta(mixup, mixup). Try 0.3.
        patchout: The share of patches to drop, which also speeds training up.
    """

    time_mask: int = 0
    band_mask: int = 0
    mixup: float = 0.0
    patchout: float = 0.0

    def __post_init__(self) -> None:
        if not (self.time_mask >= 0 and self.band_mask >= 0 and self.mixup >= 0 and 0 <= self.patchout < 1):
            raise InputError("augment settings cannot be negative, and augment.patchout must be below 1.")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(WithPresets):
    """How to train. A setting left at None is chosen from the data, and the run's config.yaml records the choice.

    Args:
        method: linear, full, hpt, hpt-gated, adapter, lora, ssf or bitfit, with options and hybrids as in
            "hpt:bins=8,shared=false+lora:rank=6".
        backbone: A hub name or a folder. By default the AudioSet AST, and DINOv2-small for the simulated vessels.
        patch_stride: Bands and frames from one patch to the next. A larger stride is faster. By default the backbone's.
        epochs: At most this many. By default 200, and 10 for the simulated vessels.
        patience: Stop after this many epochs without a lower validation loss.
        select: The validation score whose best epoch is kept and tested.
        batch_size: Segments per step, over all devices. "paper" is 64, or 256 for VTUAD; "auto" is that, halved down to
            8 until an epoch has 12 steps.
        learning_rate: By default 1e-3, and 1e-5 for full fine-tuning.
        weight_decay: AdamW's.
        schedule: "cosine" warms up over 5% of the epochs and then decays to zero.
        class_weights: Weigh each class by the inverse of its share of the training segments.
        seed: Seeds the new weights, the order of batches and the augmentation. The split has its own.
        normalise: "fixed" uses the training split's statistics; "batch" is the paper's trainable BatchNorm.
        final_norm: Apply the backbone's last LayerNorm, which the paper's code skips.
        front_end: "paper" (window 2048, hop 512) or "kaldi" (25 ms every 10 ms, as the AudioSet AST was trained).
        sample_rate: Every file is resampled to this, in Hz. By default 16,000, and 32,000 for VTUAD.
        segment_seconds: By default 5, and 1 for VTUAD.
        hop_seconds: From one segment's start to the next. By default segments do not overlap.
        channel: The channel to use, from 0. By default channels are averaged.
        bands: Mel bands.
        max_frequency: The top of the highest band, in Hz. By default half the sample rate.
        fill: What makes up a file that is shorter than a segment: "zeros", or "repeat" for its own sound again.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        skip_unreadable: Leave out, and list, files that cannot be read.
    """

    PRESETS = PRESETS

    method: str = "hpt-gated"
    backbone: str | None = None
    patch_stride: int | None = None
    epochs: int | None = None
    patience: int = 20
    select: Literal["accuracy", "balanced_accuracy", "loss"] = "accuracy"
    batch_size: int | Literal["auto", "paper"] = "auto"
    learning_rate: float | None = None
    weight_decay: float = 0.01
    schedule: Literal["constant", "cosine"] = "constant"
    class_weights: bool = False
    seed: int = 0
    normalise: Literal["fixed", "batch"] = "fixed"
    final_norm: bool = True
    front_end: Literal["paper", "kaldi"] = "paper"
    sample_rate: int | None = None
    segment_seconds: float | None = None
    hop_seconds: float | None = None
    channel: int | None = None
    bands: int = 128
    max_frequency: float | None = None
    fill: Literal["zeros", "repeat"] = "zeros"
    subfolders: Literal["recording", "vessel", "ignore"] = "recording"
    skip_unreadable: bool = False
    split: SplitSettings = field(default_factory=SplitSettings)
    augment: Augmentation = field(default_factory=Augmentation)
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        require_positive(self, "patch_stride", "epochs", "patience", "learning_rate", "sample_rate", "segment_seconds")
        require_positive(self, "hop_seconds", "max_frequency")
        if self.batch_size not in ("auto", "paper"):
            require_positive(self, "batch_size")
        if not (self.weight_decay >= 0 and self.seed >= 0):
            raise InputError("weight_decay and seed cannot be negative.")


def resolved_for_corpus(settings: TrainSettings, manifest: Manifest) -> TrainSettings:
    """Fills in what the kind of corpus decides."""
    backbone = settings.backbone or (SMALL_BACKBONE if manifest.synthetic else AUDIOSET_BACKBONE)
    is_demo = manifest.synthetic and settings.backbone is None
    sample_rate = settings.sample_rate or manifest.sample_rate or 16000
    return replace(
        settings,
        # Absolute, so that the run can be used from any folder.
        backbone=str(Path(backbone).resolve()) if Path(backbone).exists() else backbone,
        patch_stride=settings.patch_stride or (14 if is_demo else None),
        epochs=settings.epochs or (10 if manifest.synthetic else 200),
        sample_rate=sample_rate,
        segment_seconds=settings.segment_seconds or manifest.segment_seconds or 5.0,
        max_frequency=settings.max_frequency or sample_rate / 2,
    )


def resolved_batch_size(settings: TrainSettings, corpus: str, training_segments: int) -> int:
    if isinstance(settings.batch_size, int):
        return settings.batch_size
    size = 256 if corpus == "vtuad" else 64
    while settings.batch_size == "auto" and size > 8 and training_segments < 12 * size:
        size //= 2
    return size


def feature_settings(resolved: TrainSettings) -> FeatureSettings:
    return FeatureSettings(**{name: getattr(resolved, name) for name in FEATURE_NAMES})


def prediction_settings(resolved: TrainSettings, hop_seconds: float | None, channel: int | None) -> FeatureSettings:
    """Training's features, with prediction's own hop and, if one is given, its channel."""
    channel = resolved.channel if channel is None else channel
    return replace(feature_settings(resolved), hop_seconds=hop_seconds, channel=channel)
