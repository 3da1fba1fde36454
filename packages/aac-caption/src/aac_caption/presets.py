"""The thesis's recipe, and a model small enough for a CPU."""

from typing import Any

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

_SMALL = {"batch_size": 40, "label_smoothing": 0.1, "mixup": 0.0, "masking": 0.0}
_SMALL_MODEL = {"width": 192, "decoder_layers": 2, "init": "scaled"}

# What the presets "default" and "small" train for at least, however few clips there are.
MIN_STEPS = {"train": 800, "adapt": 100}

TRAIN_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": _THESIS | {"encoder": {"output": "scene"}, "model": _THESIS_MODEL},
    "small": _SMALL
    | {"epochs": 6, "learning_rate": 1e-3, "weight_decay": 0.1, "model": _SMALL_MODEL, "decoding": {"draws": 64}},
}
ADAPT_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": _THESIS | {"method": "full"},
    "small": _SMALL | {"epochs": 2},
}

# What "small" meant in release 0.1, where that differs.
RELEASED_SMALL: dict[str, dict[str, Any]] = {
    "TrainSettings": {"model.init": "bart", "decoding.draws": 0},
    "AdaptSettings": {},
}
