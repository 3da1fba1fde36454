"""How each log-mel front end cuts samples into frames. Imports nothing heavy, so that settings can be checked."""

from collections.abc import Callable
from typing import NamedTuple


class Framing(NamedTuple):
    """`window` and `hop` are in samples, and the default `band` in Hz. Centred frames reach past the ends."""

    window: int
    hop: int
    band: tuple[float, float]
    is_centred: bool

    def frames(self, samples: int) -> int:
        return 1 + (samples - (0 if self.is_centred else self.window)) // self.hop


# From a sample rate to the framing at that rate.
FRAMINGS: dict[str, Callable[[int], Framing]] = {
    "paper": lambda rate: Framing(2048, 512, (1.0, min(8000.0, rate / 2)), is_centred=True),
    "kaldi": lambda rate: Framing(rate * 25 // 1000, rate // 100, (20.0, rate / 2), is_centred=False),
}
