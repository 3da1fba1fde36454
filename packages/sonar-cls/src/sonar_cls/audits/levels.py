"""The level of a stretch of audio as it is stored, before any mixing or removal of DC, in constant memory."""

from dataclasses import dataclass

import audiofeat
import numpy as np
import soundfile

from sonar_cls.corpora.manifest import Entry

# About one step of 16-bit audio.
SILENT_BELOW_DB = -90
# Takes in the top step of 8-bit audio.
FULL_SCALE = 0.99
CLIPPED_SHARE = 0.001
MAX_AMPLITUDE = 1e12
_BLOCK_SAMPLES = 2**18


@dataclass(frozen=True, slots=True)
class Levels:
    """What the audit needs to know of one entry. Levels are those of the loudest channel."""

    sample_rate: int
    channels: int
    seconds: float
    silent: bool
    clipped: bool
    mostly_dc: bool
    ends_early: bool


def measure(entry: Entry) -> Levels:
    """Raises `audiofeat.AudioError` if the entry has no audio that can be used."""
    info = audiofeat.probe(entry.path)
    first = round(entry.start * info.sample_rate)
    last = info.frames if entry.end is None else min(round(entry.end * info.sample_rate), info.frames)
    if first >= last:
        raise audiofeat.AudioError(f"{entry.path}: no audio from {entry.start:g} s, as it lasts {info.seconds:g} s")

    frames, at_full_scale, flat, peak = 0, 0, 0, 0.0
    sums, squares = np.zeros(info.channels), np.zeros(info.channels)
    try:
        with open(entry.path, "rb") as stored, soundfile.SoundFile(stored) as file:  # noqa: PTH123
            if first:
                file.seek(first)
            block_frames = _BLOCK_SAMPLES // info.channels
            while len(block := file.read(min(block_frames, last - first - frames), always_2d=True)):
                size = np.abs(block)
                if not size.max() <= MAX_AMPLITUDE:
                    raise audiofeat.AudioError(f"{entry.path}: NaN, infinite or absurdly large samples")
                loud = size >= FULL_SCALE
                frames, peak = frames + len(block), max(peak, size.max())
                at_full_scale += loud.any(axis=1).sum()
                flat += (loud[1:] & (block[1:] == block[:-1])).any(axis=1).sum()
                sums += block.sum(axis=0)
                squares += np.square(block).sum(axis=0)
    except (OSError, soundfile.SoundFileError) as error:
        raise audiofeat.AudioError(f"{entry.path}: damaged after {frames / info.sample_rate:g} s") from error
    if not frames:
        raise audiofeat.AudioError(f"{entry.path}: damaged, no samples could be decoded")

    dc_power = np.square(sums / frames)
    power = squares / frames - dc_power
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
    )
