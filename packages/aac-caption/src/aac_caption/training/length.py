"""How long a run trains: enough steps on a small corpus, or until it stops improving. A note if it ended too soon."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from aac_caption.settings import FitSettings

logger = logging.getLogger(__name__)
SettingsT = TypeVar("SettingsT", bound=FitSettings)
# Under a cosine schedule even a converged run gains a little to the end. One is a share, the other in nats per token.
_STILL_FALLING, _WORTH_GAINING = 0.02, 0.02
_FEW_STEPS = 100
# What the presets "default" and "small" take at least, however few clips there are.
_TRAINING_STEPS = 800
_PATIENCE = 4
_STEPS_BETWEEN_VALIDATIONS = (20, 200)
# An open-ended run that reaches both of these ends, and says so.
_MOST_EPOCHS, _MOST_STEPS = 50, 3000


def with_enough_steps(settings: SettingsT, steps_per_epoch: int) -> SettingsT:
    """With more epochs if `min_steps` needs them, and as many validations as before; or open-ended, if it has none."""
    if settings.epochs is None or settings.schedule == "plateau":
        return _until_no_better(settings, steps_per_epoch)
    wanted = _TRAINING_STEPS * _has_a_presets_length(settings) if settings.min_steps is None else settings.min_steps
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


def _until_no_better(settings: SettingsT, steps_per_epoch: int) -> SettingsT:
    fewest, most = _STEPS_BETWEEN_VALIDATIONS
    logger.info("Training goes on until the validation clips' score stops improving.")
    return replace(
        settings,
        epochs=settings.epochs or max(_MOST_EPOCHS, math.ceil(_MOST_STEPS / steps_per_epoch)),
        min_steps=0,
        schedule="plateau",
        patience=settings.patience or _PATIENCE,
        validate_every=settings.validate_every or min(max(fewest, steps_per_epoch), most),
    )


def _has_a_presets_length(settings: FitSettings) -> bool:
    presets = (type(settings).from_preset(name) for name in ("default", "small"))
    return any((each.epochs, each.batch_size) == (settings.epochs, settings.batch_size) for each in presets)


def ended_too_soon(curves: Sequence[Mapping[str, float]], best: int) -> list[str]:
    """A note if the run was still getting better at its end."""
    last = curves[-1]
    has_peaked = min(row["validation_loss"] for row in curves) < last["validation_loss"]
    if best < len(curves) - 1 and has_peaked:
        return []
    earlier = [row for row in curves if row["step"] <= 0.75 * last["step"]]
    if earlier and earlier[-1].get("validation_cider_d", 0) > last.get("validation_cider_d", 0):
        return []
    loss = earlier[-1]["validation_loss"] if earlier else 0
    if loss - last["validation_loss"] > max(_STILL_FALLING * loss, _WORTH_GAINING):
        return [
            f"The run was still improving when it ended: after epoch {earlier[-1]['epoch']:.4g}, its validation loss "
            f"fell from {loss:.3f} to {last['validation_loss']:.3f}. More epochs should help."
        ]
    if last["step"] < _FEW_STEPS and not earlier:
        return [f"The run took only {last['step']:.0f} steps, and may still have been improving. Try more epochs."]
    return []
