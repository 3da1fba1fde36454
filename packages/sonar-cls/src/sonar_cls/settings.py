"""Everything that decides a training run. Imports nothing heavy."""

from dataclasses import dataclass, field, replace
from typing import Final, Literal, get_args

from audiofeat import FeatureSettings
from petl_methods import InputError, TuningError, parse
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import WithPresets, require_positive

from sonar_cls.paths import one_or_several, paths_of
from sonar_cls.presets import PRESETS

AUDIOSET_BACKBONE = "MIT/ast-finetuned-audioset-10-10-0.4593"
SMALL_BACKBONE = "facebook/dinov2-small"
# Its patches then do not overlap, which halves their number.
SMALL_PATCH_STRIDE = 14
AUDIO_BACKBONE = "openai/whisper-tiny"
DETECTION_BACKBONE = f"{AUDIO_BACKBONE}:2"
NO_BACKBONE = "none"
AUTO = "auto"
TOKEN = "token"
CENTRES = "centres"
RANKS: Final = "ranks"
POOLINGS = ("mean", "deviation", "maximum")
USUAL_POOLINGS = "mean+deviation"
TUNING = "hpt-gated"
FEATURE_NAMES = (
    "front_end",
    "sample_rate",
    "segment_seconds",
    "hop_seconds",
    "channel",
    "bands",
    "max_frequency",
    "fill",
)
# What decides which audio a run reads, with which labels and groups.
DATA_NAMES = ("task", "subfolders", "group_by", "group_column", "annotations", "label_column", "all_heard")

Select = Literal["accuracy", "balanced_accuracy", "average_precision", "loss"]
SplitBy = Literal["auto", "group", "vessel", "recording", "corpus"]


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    """How the data is divided into train, validation and test.

    Args:
        by: What stays on one side. "group" and "vessel" are the same. "corpus" keeps the data's own split. "auto"
            keeps the split that a CSV or your folders give, else splits by the groups that are known or that the
            files' names show, else by recording.
        file: A CSV that gives the split instead, such as a paper's, or an earlier run's split.csv.
        validation: The share of each class to validate on.
        test: The share of each class to test on. Not used with folds.
        folds: The number of folds for grouped cross-validation, which suits small corpora.
        fold: The fold to test on, from 0.
        seed: Another seed gives another split. It is separate from the seed of training.
        keep: An earlier run's folder or its split.csv. Its groups stay in their parts, and only new ones are dealt.
    """

    by: SplitBy = "auto"
    file: str | None = None
    validation: float = 0.15
    test: float = 0.2
    folds: int | None = None
    fold: int = 0
    seed: int = 0
    keep: str | None = None

    def __post_init__(self) -> None:
        if self.by not in get_args(SplitBy):
            raise InputError(f"split.by is {self.by!r}; choose auto, group, vessel, recording or corpus.")
        if self.keep is not None:
            object.__setattr__(self, "keep", str(self.keep))
            if self.folds or self.file is not None or self.by == "corpus":
                raise InputError("split.keep cannot go with split.folds, split.file or split.by corpus.")
        if self.folds is None:
            if self.fold:
                raise InputError(f"split.fold is {self.fold}, but there are no folds. Set split.folds too.")
        elif self.folds < 2:
            raise InputError(f"split.folds is {self.folds}; give 2 or more.")
        elif not 0 <= self.fold < self.folds:
            raise InputError(f"split.fold is {self.fold}; with {self.folds} folds, give 0 to {self.folds - 1}.")
        elif self.file is not None or self.by == "corpus":
            raise InputError("split.folds makes new splits, so it cannot go with split.file or split.by corpus.")
        test = 1 / self.folds if self.folds else self.test
        if not (self.validation > 0 and test > 0 and self.validation + test < 1):
            raise InputError(
                f"split.validation ({self.validation:g}) and split.test ({test:g}) are shares: "
                "each must be above 0, and their sum below 1."
            )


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
        task: "classify" gives each clip one label. "detect" finds events, which may overlap, in long recordings.
        method: "auto" chooses the model from the data. Or linear, full, hpt,
            hpt-gated, adapter, lora, ssf or bitfit, with options and hybrids as in "hpt:bins=8+lora:rank=6".
        budget_minutes: About how long "auto" may search, by its count of operations. With more it tries tunings.
        backbone: A hub name, a folder or an ONNX file. NAME:2 keeps its first two blocks, and "+" joins several.
            "auto" tries its own. Other methods take the AudioSet AST, or for detection Whisper-tiny.
        readout: "token" reads the last block's class token, and is the default where there is one. Any of mean,
            deviation and maximum, joined by "+", pool the tokens of every block. A detector's is "centres".
        penalty: The ridge penalty. By default cross-validation chooses a pooled readout's, and a detector's is 4.
        refit: Fit a frozen, pooled readout to the validation part too. Its validation scores are then cross-validated.
        level: "ignore" makes a recorder's gain count for nothing, and is the default of pooled readouts and the linear
            probe. "flatten" also removes each band's steady level. "keep" lets loudness count. For detection,
            "ranks" gives every band one distribution, which travels best between sites.
        patch_stride: Bands and frames from one patch to the next. A larger stride is faster. By default the backbone's.
        epochs: A tuning takes at most this many. By default 200; 6 under "auto", and 10 for the simulated vessels.
        patience: Stop after this many epochs without a lower validation loss.
        select: The validation score whose best epoch is kept and tested. A detector's accuracy is average precision.
        batch_size: Segments per step, over all devices. "paper" is 64, or 256 for VTUAD; "auto" is that, halved down to
            8 until an epoch has 12 steps.
        learning_rate: By default 1e-3; 3e-4 under a pooled readout, and 1e-5 for full fine-tuning.
        weight_decay: AdamW's.
        schedule: "cosine" warms up over 5% of the epochs and then decays to zero.
        class_weights: Weigh each class by the inverse of its share of the training segments.
        seed: Seeds the new weights, the order of batches and the augmentation. The split has its own.
        normalise: "fixed" uses the training split's statistics; "batch" is the paper's trainable BatchNorm.
        final_norm: Apply the backbone's last LayerNorm, which the paper's code skips.
        front_end: "paper" (window 2048, hop 512) or "kaldi" (25 ms every 10 ms). By default an AST has kaldi, on which
            it was trained, and an image model has paper.
        sample_rate: Every file is resampled to this, in Hz. Under a pooled readout it is the playback speed, by
            default from the data: 2,000 is heard eight times as fast. Otherwise 16,000, and 32,000 for VTUAD.
        segment_seconds: By default 5, or less for short clips. A detector hears twice each class's usual length.
        hop_seconds: From one segment's start to the next. By default a whole segment, and for detection a twelfth.
        channel: The channel to use, from 0. By default channels are averaged.
        bands: Mel bands.
        max_frequency: The highest that the run listens to, in Hz. By default the top of what the training files hold.
        fill: What makes up a clip that is shorter than a segment: "repeat" is its own sound again. Or "zeros".
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name is the file's group, which stays on one side.
        group_column: The CSV column that holds the groups, where several could.
        annotations: For detection, tables or folders of tables. By default those among the recordings.
        label_column: The annotations' column that holds the classes, where several could.
        all_heard: For detection: someone went through every recording, so one with no table or row has no events.
        skip_unreadable: Leave out, and list, files that cannot be read.
    """

    PRESETS = PRESETS

    task: Literal["classify", "detect"] = "classify"
    method: str = AUTO
    budget_minutes: float = 2.0
    backbone: str | None = None
    readout: str | None = None
    penalty: float | None = None
    refit: bool = False
    level: Literal["keep", "ignore", "flatten", "ranks"] | None = None
    patch_stride: int | None = None
    epochs: int | None = None
    patience: int = 20
    select: Select = "accuracy"
    batch_size: int | Literal["auto", "paper"] = "auto"
    learning_rate: float | None = None
    weight_decay: float = 0.01
    schedule: Literal["constant", "cosine"] = "constant"
    class_weights: bool = False
    seed: int = 0
    normalise: Literal["fixed", "batch"] = "fixed"
    final_norm: bool = True
    front_end: Literal["paper", "kaldi"] | None = None
    sample_rate: int | None = None
    segment_seconds: float | None = None
    hop_seconds: float | None = None
    channel: int | None = None
    bands: int = 128
    max_frequency: float | None = None
    fill: Literal["zeros", "repeat"] = "repeat"
    subfolders: Literal["recording", "vessel", "ignore"] = "recording"
    group_by: str | None = None
    group_column: str | None = None
    annotations: str | list[str] | None = None
    label_column: str | None = None
    all_heard: bool = False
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
        if self.method.strip().lower() == AUTO:
            object.__setattr__(self, "method", AUTO)
        else:
            _check_method(self.method)
        if self.annotations is not None:
            object.__setattr__(self, "annotations", one_or_several(paths_of(self.annotations)))
        if self.readout is not None:
            names = [name.strip().lower() for name in self.readout.split("+")]
            if names not in ([TOKEN], [CENTRES]) and not set(names) <= set(POOLINGS):
                raise InputError(f'`readout` is "{self.readout}"; give token, or any of {"+".join(POOLINGS)}.')
            object.__setattr__(self, "readout", "+".join(name for name in (TOKEN, CENTRES, *POOLINGS) if name in names))


def _check_method(text: str) -> None:
    try:
        parse(text)
    except TuningError as error:
        raise TuningError(str(error).replace("Choose from ", f"Choose from {AUTO}, ")) from None


def is_pooled(settings: TrainSettings) -> bool:
    """Whether resolved settings read every block."""
    return settings.readout not in (None, TOKEN)


def window_level(settings: TrainSettings) -> Literal["keep", "ignore", "flatten"]:
    """Of a pooled readout."""
    assert settings.level != RANKS
    return settings.level or "ignore"


def joined_backbones(names: list[tuple[str, int | None]]) -> str:
    return "+".join(f"{source}:{blocks}" if blocks else source for source, blocks in names)


def feature_settings(resolved: TrainSettings) -> FeatureSettings:
    values = {name: getattr(resolved, name) for name in FEATURE_NAMES if getattr(resolved, name) is not None}
    if is_pooled(resolved):
        # Each backbone has its own front end, so the band is cut in the samples. Kaldi's short window limits nothing.
        values["front_end"], rate = "kaldi", round(2 * values.pop("max_frequency", 0))
        values["source_rate"] = rate if 0 < rate < values["sample_rate"] else None
    if resolved.readout == CENTRES:  # It is streamed whole, and these say only how much work that is.
        values |= {"segment_seconds": 16000 / values["sample_rate"], "hop_seconds": None}
    return FeatureSettings(**values)


def prediction_settings(resolved: TrainSettings, hop_seconds: float | None, channel: int | None) -> FeatureSettings:
    """Training's features, with prediction's own hop and, if one is given, its channel."""
    channel = resolved.channel if channel is None else channel
    hop_seconds = None if resolved.readout == CENTRES else hop_seconds
    return replace(feature_settings(resolved), hop_seconds=hop_seconds, channel=channel)


def is_papers_recipe(settings: TrainSettings) -> bool:
    """Every preset of the paper has its batches, and gets its backbone and all of its segments."""
    return settings.batch_size == "paper"
