"""From a recording's channels to one."""

import numpy as np
from numpy.typing import NDArray

from audiofeat.audio.decoders import Block

# Of the power that the mean of unrelated channels would have.
_CANCELLED_SHARE = 0.01
# About one step of 16-bit audio.
_SILENT_POWER = 1e-9


class Mixer:
    """Averages the channels of consecutive blocks, and notices if that loses the sound."""

    def __init__(self, channels: int) -> None:
        self._equal_parts = np.full(channels, 1 / channels, np.float32)
        self._channel_energy = self._mix_energy = 0.0
        self._frames = 0

    def mix(self, block: Block) -> NDArray[np.float32]:
        mixed = block @ self._equal_parts
        channels = block.shape[1]
        channel_energy = _energy(block.ravel()) / channels
        mix_energy = _energy(mixed) - float(mixed.sum()) ** 2 / len(mixed)
        # Those quick sums do for most blocks. If the mix is weak beside them, DC may be why, and is taken out first.
        if 2 * channels * mix_energy < channel_energy:
            offsets = np.ones(len(block), np.float32) @ block / np.float32(len(block))
            channel_energy = sum(_energy(block[:, index] - offsets[index]) for index in range(channels)) / channels
            mix_energy = _energy(mixed - offsets.mean())
        self._channel_energy += channel_energy
        self._mix_energy += mix_energy
        self._frames += len(block)
        return mixed

    @property
    def cancels(self) -> bool:
        audible = self._channel_energy > _SILENT_POWER * self._frames
        return audible and self._mix_energy < _CANCELLED_SHARE * self._channel_energy / len(self._equal_parts)


def _energy(samples: NDArray[np.float32]) -> float:
    return float(samples @ samples)
