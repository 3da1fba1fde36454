"""Everything that decides a training or adaptation run. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import petl_methods as petl
from audiofeat import EncoderSettings
from petl_methods import InputError
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.settings import WithPresets, build_settings, require_positive

WINDOW_SECONDS = (0.1, 600)
MAX_BEAMS = 64
MAX_DRAWS = 128
MAX_CAPTION_TOKENS = 256

_THESIS = {
    "epochs": 20,
    "batch_size": 8,
    "learning_rate": 1e-5,
    "weight_decay": 0.01,
    "schedule": "constant",
    "label_smoothing": 0.0,
    "mixup": 0.0,
    "masking": 0.0,
    "select": "loss",
    "validate_every": 1000,
}
_THESIS_MODEL = {"width": 768, "encoder_layers": 4, "decoder_layers": 4, "heads": 12, "standardise": False}

_SMALL = {"batch_size": 40, "label_smoothing": 0.1, "mixup": None, "masking": None}

TRAIN_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": _THESIS
    | {
        "encoder": {"output": "scene"},
        "model": _THESIS_MODEL | {"init": "bart"},
        "decoding": {"min_tokens": 5, "draws": 0},
    },
    "small": _SMALL | {"epochs": 6, "learning_rate": 1e-3, "model": {"width": 192, "decoder_layers": 2}},
}
ADAPT_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": _THESIS | {"method": "full", "replay": False, "new_words": False},
    "small": {},
}


def _require_share(settings: object, *names: str) -> None:
    for name in names:
        if not 0 <= (getattr(settings, name) or 0) < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {getattr(settings, name)}.")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The BART that reads the embeddings. A size left at None is the pretrained model's, if there is one.

    Args:
        pretrained: Start from this BART, such as facebook/bart-base or a folder. By default from random weights.
        width: By default 256.
        encoder_layers: By default 1. Fewer than a pretrained model has takes its first ones.
        decoder_layers: By default 6.
        heads: By default one for every 32 of the width.
        feed_forward: By default four times the width.
        standardise: Centre and scale each feature of the embeddings by the training clips' statistics.
        init: How random weights are drawn. "bart" has one deviation for all, which suits a width of 768 or more;
            "scaled" follows each layer's width, and lets a narrow model learn far sooner.
    """

    pretrained: str | None = None
    width: int | None = None
    encoder_layers: int | None = None
    decoder_layers: int | None = None
    heads: int | None = None
    feed_forward: int | None = None
    standardise: bool = True
    init: Literal["bart", "scaled"] = "scaled"

    def __post_init__(self) -> None:
        require_positive(self, "width", "encoder_layers", "decoder_layers", "heads", "feed_forward")


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """Beam search.

    Args:
        beams: 1 is greedy.
        min_tokens: A caption has at least this many. By default 5, or as many as the shortest training caption.
        max_tokens: A caption is cut off at this many.
        no_repeat: No run of this many tokens occurs twice in a caption. 0 allows any.
        length_penalty: A caption's log-probability is divided by its length to this power. Higher favours longer.
        draws: Draw this many captions from the model, and choose the beam that agrees with them most. 0 chooses the
            likeliest beam.
    """

    beams: int = 4
    min_tokens: int | None = None
    max_tokens: int = 62
    no_repeat: int = 3
    length_penalty: float = 1.0
    draws: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.beams <= MAX_BEAMS:
            raise InputError(f"beams must be from 1 to {MAX_BEAMS}, not {self.beams}.")
        if not 0 <= self.draws <= MAX_DRAWS:
            raise InputError(f"draws must be from 0 to {MAX_DRAWS}, not {self.draws}.")
        if not 1 <= (1 if self.min_tokens is None else self.min_tokens) <= self.max_tokens <= MAX_CAPTION_TOKENS:
            raise InputError(f"decoding needs 1 <= min_tokens <= max_tokens <= {MAX_CAPTION_TOKENS}.")
        if self.no_repeat < 0 or not -10 <= self.length_penalty <= 10:
            raise InputError("no_repeat cannot be negative, and length_penalty must be from -10 to 10.")


def check_decoding(changes: Mapping[str, Any]) -> None:
    """Refuses changes that would suit no run's search, before a run is loaded."""
    build_settings(Decoding, {"max_tokens": MAX_CAPTION_TOKENS}, changes)


def check_n_best(count: int) -> None:
    if not 1 <= count <= MAX_BEAMS:
        raise InputError(f"`n_best` must be from 1 to {MAX_BEAMS}, not {count}.")


@dataclass(frozen=True, kw_only=True)
class FitSettings(WithPresets):
    """What training and adaptation have in common.

    Args:
        audio: The folder of the corpora's audio, if it is not beside the captions. adapt remembers the run's.
        domain: animals, vehicles, a file of keywords, or a list like water=rain,river. The test scores are then also
            given inside and outside it.
        train_on: The clips to train and validate on. By default the domain's, or all with a domain token.
        mix: More corpora, whose training clips are added: [PATH, ...]. Validation and test stay the main corpus's.
        token: Start each caption with a token that names its corpus, or that says it is in the domain.
        max_clips: Train on a random draw of this many of the corpus's clips, and validate on no more than as many.
        epochs: At most this many, unless min_steps needs more. By default adapt goes on while validation improves.
        min_steps: Add epochs to reach this many steps. By default 800 in train, if epochs and batch_size are those of
            the preset default or small, and otherwise 0.
        batch_size: Captions per step, over all devices. A clip's captions stay together, so it is rounded to clips.
            adapt by default takes 40, or 8 for Whisper.
        learning_rate: AdamW's peak rate. By default 5e-4, or 5e-5 from a pretrained BART; adapt chooses by the model
            and the method.
        weight_decay: AdamW's, on matrices alone. By default 2 from scratch, and otherwise 0.01. The preset small
            takes 1, with mixup 0.4 and masking 0.3, on under 1,000 clips, and 0.1 with neither on more.
        schedule: "cosine" warms up over 5% of the steps and then decays to zero. "plateau", which any run without
            epochs gets, halves the rate at each validation that brings no lower loss.
        clip_norm: The largest gradient norm.
        label_smoothing: The share of each target that is spread over the vocabulary.
        dropout: The model's.
        mixup: Blend each clip's embeddings with a smaller share, from Beta(mixup, mixup), of another clip's.
        masking: The share of a clip's positions, and of its features, that is hidden in training.
        select: The validation score whose best checkpoint is kept.
        patience: Stop after this many validations without a better score. Under "plateau", 4 by default.
        validate_every: Steps between validations. By default one epoch.
        metrics: For the test: names joined by commas, "fast" for those that need no tools, or "all".
        seed: Seeds the new weights, the order of batches, dropout and augmentation.
    """

    audio: str | None = None
    domain: str | None = None
    train_on: Literal["domain", "external", "all"] | None = None
    mix: tuple[str, ...] = ()
    token: Literal["none", "corpus", "domain"] = "none"
    max_clips: int | None = None
    epochs: int | None = 20
    min_steps: int | None = None
    batch_size: int | None = 80
    learning_rate: float | None = None
    weight_decay: float | None = None
    schedule: Literal["constant", "cosine", "plateau"] = "cosine"
    clip_norm: float | None = 1.0
    label_smoothing: float = 0.2
    dropout: float = 0.1
    mixup: float | None = 0.4
    masking: float | None = 0.1
    select: Literal["cider_d", "loss"] = "cider_d"
    patience: int | None = None
    validate_every: int | None = None
    metrics: str = "fast"
    seed: int = 0
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch_size", "learning_rate", "clip_norm", "patience", "validate_every")
        _require_share(self, "label_smoothing", "dropout", "masking")
        if not all(0 <= (x or 0) < float("inf") for x in (self.weight_decay, self.mixup, self.seed, self.min_steps)):
            raise InputError("weight_decay, mixup, seed and min_steps cannot be negative.")
        if self.max_clips is not None and self.max_clips < 2:
            raise InputError(f"max_clips must be at least 2, not {self.max_clips}.")
        if self.domain is None and (self.token == "domain" or self.train_on in ("domain", "external")):
            raise InputError('train_on "domain" or "external", and token "domain", need a domain.')


def trained_part(settings: FitSettings) -> str:
    return settings.train_on or ("domain" if settings.domain and settings.token != "domain" else "all")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(FitSettings):
    """How to train a new captioner.

    Args:
        tokenizer: "bart" is BART's own, "extended" adds the corpus's words to it, and "bpe" is trained on them.
        vocabulary: Corpora for later adaptation, whose training words the tokenizer should cover too: [PATH, ...].
    """

    PRESETS = TRAIN_PRESETS

    tokenizer: Literal["bart", "extended", "bpe"] = "bpe"
    vocabulary: tuple[str, ...] = ()
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    model: Architecture = field(default_factory=Architecture)
    decoding: Decoding = field(default_factory=lambda: Decoding(draws=64))


@dataclass(frozen=True, kw_only=True)
class AdaptSettings(FitSettings):
    """How to continue a run on another corpus or a domain.

    Args:
        method: What trains: full; freeze:roles=attention (or encoder, encoder-attention, decoder-attention); or lora,
            adapter, ssf, bitfit, hpt, hpt-gated, with options and hybrids as in "hpt-gated+lora:rank=4". By default
            full, or for Whisper LoRA in its decoder.
        replay: Practise a sample of the run's first clips too, so that it keeps what it knew.
        new_words: Give each word that the run has never met a token. Other methods than full and freeze spell them.
        embeddings: For a run on precomputed embeddings: their folder, if it is not the one that the run used.
    """

    PRESETS = ADAPT_PRESETS

    method: str | None = None
    replay: bool = True
    new_words: bool = True
    embeddings: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    label_smoothing: float = 0.1
    mixup: float | None = None
    masking: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method is not None:
            petl.parse(self.method)
