"""How long a run trains: enough steps on a small corpus, and a note where it ended too soon."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from aac_caption.settings import AdaptSettings, FitSettings

logger = logging.getLogger(__name__)
SettingsT = TypeVar("SettingsT", bound=FitSettings)
# Under a cosine schedule even a converged run gains a little to the end.
_STILL_FALLING = 0.02
_FEW_STEPS = 100
# What the presets "default" and "small" take at least, however few clips there are.
_TRAINING_STEPS, _ADAPTING_STEPS = 800, 100


def with_enough_steps(settings: SettingsT, steps_per_epoch: int) -> SettingsT:
    """More epochs if `min_steps` needs them, with as many validations as before."""
    wanted = settings.min_steps
    if wanted is None:
        floor = _ADAPTING_STEPS if isinstance(settings, AdaptSettings) else _TRAINING_STEPS
        wanted = floor * _has_a_presets_length(settings)
    epochs = math.ceil(wanted / steps_per_epoch)
    if epochs <= settings.epochs:
        return settings
    steps = epochs * steps_per_epoch
    logger.info(
        "%d epochs would be only %d steps, so there will be %d (min_steps is %d).",
        settings.epochs,
        settings.epochs * steps_per_epoch,
        epochs,
        wanted,
    )
    every = settings.validate_every or math.ceil(steps / max(settings.epochs, 5))
    return replace(settings, epochs=epochs, validate_every=every, min_steps=wanted)


def _has_a_presets_length(settings: FitSettings) -> bool:
    presets = (type(settings).from_preset(name) for name in ("default", "small"))
    return any((each.epochs, each.batch_size) == (settings.epochs, settings.batch_size) for each in presets)


def ended_too_soon(curves: Sequence[Mapping[str, float]], best: int) -> list[str]:
    """A note if the last checkpoint is the best and the validation loss fell over the last quarter of the run."""
    last = curves[-1]
    if best < len(curves) - 1 and min(row["validation_loss"] for row in curves) < last["validation_loss"]:
        return []
    earlier = [row for row in curves if row["step"] <= 0.75 * last["step"]]
    if earlier and last["validation_loss"] < (1 - _STILL_FALLING) * earlier[-1]["validation_loss"]:
        return [
            f"The run was still improving when it ended: after epoch {earlier[-1]['epoch']:.4g}, its validation loss "
            f"fell from {earlier[-1]['validation_loss']:.3f} to {last['validation_loss']:.3f}. More epochs should help."
        ]
    if last["step"] < _FEW_STEPS:
        return [f"The run took only {last['step']:.0f} steps, and may still have been improving. Try more epochs."]
    return []
