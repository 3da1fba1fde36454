"""From a name to its encoder."""

import torch

from audiofeat.encoders.any_backbone import BackboneEncoder
from audiofeat.encoders.encoder import Encoder
from audiofeat.encoders.passt import PasstEncoder
from audiofeat.encoders.precomputed import PrecomputedEncoder
from audiofeat.encoders.whisper_mel import WhisperMelEncoder
from audiofeat.errors import AudioError, first_line
from audiofeat.settings import EncoderSettings

# The first that accepts the name is used, and the last accepts any.
ENCODERS: tuple[type[Encoder], ...] = (
    PrecomputedEncoder,
    PasstEncoder,
    WhisperMelEncoder,
    BackboneEncoder,
)


def load_encoder(settings: EncoderSettings, *, device: str | torch.device = "auto") -> Encoder:
    """The frozen encoder that `settings` describe. The device "auto" is the current GPU if there is one."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without the device
        raise AudioError(f'the device "{device}" cannot be used ({first_line(error)}). Try "cpu".') from error
    return next(encoder for encoder in ENCODERS if encoder.accepts(settings.name))(settings, device)
