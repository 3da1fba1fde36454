"""A model that was tried, in words for someone who did not choose it."""

from pathlib import PurePath

import audiofeat

from sonar_cls.settings import NO_BACKBONE, TrainSettings
from sonar_cls.wording import counted

_LEVELS = {
    "flatten": "with steady noise removed",
    "ranks": "with the background evened out",
    "keep": "minding loudness",
}


def described(settings: TrainSettings, speed: float) -> str:
    """As in "whisper-tiny (2 layers), hearing the sound 4 times as fast, with steady noise removed"."""
    names = [
        "the plain spectrum, with no backbone"
        if name == NO_BACKBONE
        else PurePath(name).name + (f" ({counted(depth, 'layer')})" if depth else "")
        for name, depth in audiofeat.backbone_names(str(settings.backbone))
    ]
    pace = f"{speed:.3g} times as fast" if speed > 1 else f"{1 / speed:.3g} times as slowly"
    parts = [
        " and ".join(names),
        f"hearing the sound {pace}" * (speed != 1),
        _LEVELS.get(settings.level or ""),
        "noting brief peaks" * ("maximum" in (settings.readout or "")),
        settings.method != "linear" and f"tuned by {settings.method} at a rate of {settings.learning_rate:g}",
    ]
    return ", ".join(part for part in parts if part)
