"""The level of a stretch of audio as it is stored, before any mixing or removal of DC, in constant memory."""

from dataclasses import dataclass

import audiofeat
import numpy as np

from sonar_cls.data.corpora.manifest import Entry

# About one step of 16-bit audio.
SILENT_BELOW_DB = -90
# Takes in the top step of 8-bit audio.
FULL_SCALE = 0.99
CLIPPED_SHARE = 0.001
FLOOR_DB = -200
# Of the power that the mean of unrelated channels would have. Reading refuses a clip at the same share.
CANCELLED_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Levels:
    """What the audit needs to know of one entry. `silent` and `mostly_dc` are of the loudest channel.

    `level_db` is the RMS of the channels' mean, less its DC, in dB of full scale and never below `FLOOR_DB`.
    `cancels` is true if that mean loses the sound, so that it is refused unless a channel is picked.
    `notes` say what was repaired in the file.
    """

    sample_rate: int
    channels: int
    seconds: float
    silent: bool
    clipped: bool
    mostly_dc: bool
    ends_early: bool
    level_db: float
    cancels: bool
    notes: tuple[str, ...]


def measure(entry: Entry) -> Levels:
    """Raises `audiofeat.AudioError` if the entry has no audio that can be used."""
    info = audiofeat.probe(entry.path)
    frames, at_full_scale, flat, peak = 0, 0, 0, 0.0
    sums, squares, mix_squares = np.zeros(info.channels), np.zeros(info.channels), 0.0
    for stored in audiofeat.stream_channels(audiofeat.Clip(str(entry.path), entry.start, entry.end)):
        # (channels, frames), since numpy is slow to sum across short rows.
        block = stored.T.astype(np.float64, order="C")
        size = np.abs(block)
        frames, peak = frames + len(stored), max(peak, loudest := size.max())
        if loudest >= FULL_SCALE:
            loud = size >= FULL_SCALE
            at_full_scale += loud.any(axis=0).sum()
            flat += (loud[:, 1:] & (block[:, 1:] == block[:, :-1])).any(axis=0).sum()
        sums += block.sum(axis=1)
        squares += np.square(block).sum(axis=1)
        mix_squares += np.square(block.mean(axis=0)).sum()

    dc_power = np.square(sums / frames)
    power = squares / frames - dc_power
    mix_power = mix_squares / frames - (sums.mean() / frames) ** 2
    silent = power.max() < 10 ** (SILENT_BELOW_DB / 10)
    # Float files in pascals or counts have no full scale, so there only flat tops count.
    clipped = (flat if peak > 2 else at_full_scale) >= max(CLIPPED_SHARE * frames, 3)
    seconds = frames / info.sample_rate
    return Levels(
        sample_rate=info.sample_rate,
        channels=info.channels,
        seconds=seconds,
        silent=bool(silent),
        clipped=bool(clipped),
        mostly_dc=bool(not silent and dc_power[power.argmax()] > power.max()),
        ends_early=entry.start + seconds < (entry.end or info.seconds) - 0.1 or (info.cut_short and entry.end is None),
        level_db=float(10 * np.log10(max(mix_power, 10 ** (FLOOR_DB / 10)))),
        cancels=bool(not silent and mix_power < CANCELLED_SHARE * power.mean() / info.channels),
        notes=info.notes,
    )
