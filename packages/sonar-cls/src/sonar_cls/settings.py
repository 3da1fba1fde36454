"""Everything that decides a training run. Imports nothing heavy."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from audiofeat import FeatureSettings, backbone_names
from petl_methods import InputError, TuningError, parse
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import WithPresets, require_positive

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import SplitSettings
from sonar_cls.presets import PRESETS

AUDIOSET_BACKBONE = "MIT/ast-finetuned-audioset-10-10-0.4593"
SMALL_BACKBONE = "facebook/dinov2-small"
AUDIO_BACKBONE = "openai/whisper-tiny"
NO_BACKBONE = "none"
AUTO = "auto"
TOKEN = "token"
POOLINGS = ("mean", "deviation", "maximum")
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


class _Unchosen(str):
    """A default, as against the same word from the user."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(WithPresets):
    """How to train. A setting left at None is chosen from the data, and the run's config.yaml records the choice.

    Args:
        task: "classify" gives each clip one label. "detect" finds events, which may overlap, in long recordings.
        method: "auto" chooses the model from the data, and is the default for detection. Or linear, full, hpt,
            hpt-gated, adapter, lora, ssf or bitfit, with options and hybrids as in "hpt:bins=8+lora:rank=6".
        budget_minutes: About how long "auto" may search, by its count of operations. With more it tries tunings.
        backbone: A hub name or a folder. NAME:2 keeps its first two blocks, and "+" joins several. By default the
            AudioSet AST; Whisper-tiny for detection, and DINOv2-small for the simulated vessels.
        readout: "token" reads the last block's class token, and is the default where there is one. Any of mean,
            deviation and maximum, joined by "+", pool the tokens of every block.
        penalty: The ridge penalty of a pooled readout. By default cross-validation chooses it.
        refit: Fit a frozen, pooled readout to the validation part too. Its validation scores are then cross-validated.
        level: "ignore" makes a recorder's gain count for nothing, and is the default of pooled readouts and the linear
            probe. "flatten" also removes each band's steady level. "keep" lets loudness count.
        patch_stride: Bands and frames from one patch to the next. A larger stride is faster. By default the backbone's.
        epochs: At most this many. By default 200, and 10 for the simulated vessels.
        patience: Stop after this many epochs without a lower validation loss.
        select: The validation score whose best epoch is kept and tested.
        batch_size: Segments per step, over all devices. "paper" is 64, or 256 for VTUAD; "auto" is that, halved down to
            8 until an epoch has 12 steps.
        learning_rate: By default 1e-3; 3e-4 under a pooled readout, and 1e-5 for full fine-tuning.
        weight_decay: AdamW's.
        schedule: "cosine" warms up over 5% of the epochs and then decays to zero.
        class_weights: Weigh each class by the inverse of its share of the training segments.
        seed: Seeds the new weights, the order of batches and the augmentation. The split has its own.
        normalise: "fixed" uses the training split's statistics; "batch" is the paper's trainable BatchNorm.
        final_norm: Apply the backbone's last LayerNorm, which the paper's code skips.
        front_end: "paper" (window 2048, hop 512) or "kaldi" (25 ms every 10 ms, as the AudioSet AST was trained).
        sample_rate: Every file is resampled to this, in Hz. By default 16,000, and 32,000 for VTUAD. Under a pooled
            readout it sets the playback speed: 2,000 is heard eight times as fast, and 32,000 half as fast.
        segment_seconds: By default 5, 1 for VTUAD, and for detection a little more than an event.
        hop_seconds: From one segment's start to the next. By default a whole segment, and for detection a quarter.
        channel: The channel to use, from 0. By default channels are averaged.
        bands: Mel bands.
        max_frequency: The top of the highest band, in Hz. By default half the sample rate.
        fill: What makes up a file that is shorter than a segment: "zeros", or "repeat" for its own sound again.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name is the file's group, which stays on one side.
        group_column: The CSV column that holds the groups, where several could.
        annotations: For detection, a table or a folder of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        skip_unreadable: Leave out, and list, files that cannot be read.
    """

    PRESETS = PRESETS

    task: Literal["classify", "detect"] = "classify"
    method: str = _Unchosen("hpt-gated")
    budget_minutes: float = 2.0
    backbone: str | None = None
    readout: str | None = None
    penalty: float | None = None
    refit: bool = False
    level: Literal["keep", "ignore", "flatten"] | None = None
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
    group_by: str | None = None
    group_column: str | None = None
    annotations: str | None = None
    label_column: str | None = None
    skip_unreadable: bool = False
    split: SplitSettings = field(default_factory=SplitSettings)
    augment: Augmentation = field(default_factory=Augmentation)
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        require_positive(self, "patch_stride", "epochs", "patience", "learning_rate", "sample_rate", "segment_seconds")
        require_positive(self, "hop_seconds", "max_frequency", "budget_minutes", "penalty")
        if self.batch_size not in ("auto", "paper"):
            require_positive(self, "batch_size")
        if not (self.weight_decay >= 0 and self.seed >= 0):
            raise InputError("weight_decay and seed cannot be negative.")
        is_auto = self.method.strip().lower() == AUTO or (self.task == "detect" and isinstance(self.method, _Unchosen))
        object.__setattr__(self, "method", AUTO if is_auto else str(self.method))
        if not is_auto:
            _check_method(self.method)
        if self.task != "detect" and (self.annotations or self.label_column):
            raise InputError("`annotations` and `label_column` are for detection. Add `task` detect.")
        if self.readout is not None:
            names = [name.strip().lower() for name in self.readout.split("+")]
            if names != [TOKEN] and not set(names) <= set(POOLINGS):
                raise InputError(f'`readout` is "{self.readout}"; give token, or any of {"+".join(POOLINGS)}.')
            object.__setattr__(self, "readout", "+".join(name for name in (TOKEN, *POOLINGS) if name in names))
        if self.readout == TOKEN and (is_auto or self.task == "detect"):
            raise InputError('"auto" and detection read every block, so leave `readout` out, or name its poolings.')


def _check_method(text: str) -> None:
    try:
        parse(text)
    except TuningError as error:
        raise TuningError(str(error).replace("Choose from ", f"Choose from {AUTO}, ")) from None


def is_pooled(settings: TrainSettings) -> bool:
    """Whether resolved settings read every block. Runs from before there was a choice have no readout."""
    return settings.readout not in (None, TOKEN)


def joined_backbones(names: list[tuple[str, int | None]]) -> str:
    return "+".join(f"{source}:{blocks}" if blocks else source for source, blocks in names)


def _absolute(backbones: str) -> str:
    """So that the run can be used from any folder."""
    return joined_backbones(
        [
            (str(Path(source).expanduser().resolve()) if Path(source).expanduser().exists() else source, blocks)
            for source, blocks in backbone_names(backbones)
        ]
    )


def resolved_for_corpus(settings: TrainSettings, manifest: Manifest) -> TrainSettings:
    """Fills in what the kind of corpus decides."""
    default = SMALL_BACKBONE if manifest.synthetic else AUDIOSET_BACKBONE
    backbone = settings.backbone or (f"{AUDIO_BACKBONE}:2" if settings.task == "detect" else default)
    return replace(
        settings,
        backbone=_absolute(backbone),
        patch_stride=settings.patch_stride or (14 if backbone == SMALL_BACKBONE and not settings.backbone else None),
        epochs=settings.epochs or (10 if manifest.synthetic else 200),
        sample_rate=settings.sample_rate or manifest.sample_rate or 16000,
        segment_seconds=settings.segment_seconds or manifest.segment_seconds or 5.0,
        annotations=settings.annotations and str(Path(settings.annotations).expanduser().resolve()),
    )


def resolved_batch_size(settings: TrainSettings, manifest: Manifest, training_segments: int) -> int:
    if isinstance(settings.batch_size, int):
        return settings.batch_size
    size = manifest.batch_size
    while settings.batch_size == "auto" and size > 8 and training_segments < 12 * size:
        size //= 2
    return size


def feature_settings(resolved: TrainSettings) -> FeatureSettings:
    values = {name: getattr(resolved, name) for name in FEATURE_NAMES if getattr(resolved, name) is not None}
    # Under a pooled readout each backbone has its own front end, and this one's short window limits nothing.
    if is_pooled(resolved):
        values["front_end"] = "kaldi"
    return FeatureSettings(**values)


def prediction_settings(resolved: TrainSettings, hop_seconds: float | None, channel: int | None) -> FeatureSettings:
    """Training's features, with prediction's own hop and, if one is given, its channel."""
    channel = resolved.channel if channel is None else channel
    return replace(feature_settings(resolved), hop_seconds=hop_seconds, channel=channel)


def selected_score(settings: TrainSettings) -> str:
    """The validation score that picks an epoch. Most windows are background, so detection has no use for accuracy."""
    return "average_precision" if settings.task == "detect" and settings.select != "loss" else settings.select
