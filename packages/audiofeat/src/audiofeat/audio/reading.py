"""From an audio file to mono samples at a chosen rate, a block at a time."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np
import soxr
from numpy.typing import NDArray

from audiofeat.audio.arrays import Samples, resamplings
from audiofeat.audio.containers.layout import ORDINARY
from audiofeat.audio.dead_time import DeadTime
from audiofeat.audio.decoders import Block
from audiofeat.audio.files import StrPath
from audiofeat.audio.mixing import Mixer
from audiofeat.audio.recording import BLOCK_VALUES, AudioInfo, Recording, constant, is_constant, why_missing
from audiofeat.audio.stretches import blocks_of
from audiofeat.errors import AudioError
from audiofeat.settings import Clip, check_channel, check_sample_rate

logger = logging.getLogger(__name__)

# Larger samples would overflow a float32 power spectrum. Floats scaled like 32-bit integers are well below it.
MAX_AMPLITUDE = 1e12

_already_said: dict[object, object] = {}


@contextmanager
def _opened(path: StrPath) -> Iterator[Recording]:
    try:
        with closing(Recording(os.fspath(path))) as recording:
            yield recording
    except OSError as error:
        raise AudioError(f"{path}: {why_missing(path, error)}") from error


def probe(path: StrPath, *, timed: bool = False) -> AudioInfo:
    """What the file really holds. Raises `AudioError` if it is unreadable, empty or past the limits.

    With `timed`, for work that reads or writes times in the file, also if its times cannot be known.

    It reads the header of a WAV, a few frames of a long FLAC and every byte of an MP3 or Ogg, and decodes all of a file
    that needs FFmpeg. The answer is remembered while the file stays the same. Tags after the samples are not damage,
    and nor are zeros after a WAV's stated length.

    An MP3 has no clock. The length of a bad stretch in it is known if it is the only one and the file gives its length,
    or if the bit rate is constant and the bytes were overwritten and not removed. It is never known in a bare `.aac` or
    `.amr` file. The MP3 decoder prints remarks of its own about some damaged files.
    """
    with _opened(path) as recording:
        if timed and not recording.info.times_hold:
            raise AudioError(
                f"{path}: a damaged stretch of unknown length is missing from it, so its times cannot be known. "
                "Copy it from the recorder again"
            )
        return recording.info


def unsaid(notes: Sequence[str], version: object) -> str:
    """Those not yet said of this version of a file. What is ordinary is said of only one file."""
    # setdefault is atomic, so of several threads that read one file, one speaks.
    mine = object()
    return " ".join(
        note for note in notes if _already_said.setdefault((note in ORDINARY or version, note), mine) is mine
    )


def _log_notes_once(recording: Recording) -> None:
    if notes := unsaid(recording.info.notes, recording.version):
        logger.warning("%s (%.1f s): %s", recording.path, recording.info.seconds, notes)


def frames_of(clip: Clip, info: AudioInfo) -> tuple[int, int]:
    """The clip's first frame, and one past its last."""
    first = round(min(clip.start * info.sample_rate, info.frames))
    last = info.frames if clip.end is None else round(min(clip.end * info.sample_rate, info.frames))
    if first >= last:
        raise AudioError(
            f"{clip.path}: the clip from {clip.start:g} s holds no samples (the file lasts {info.seconds:g} s)"
        )
    return first, last


def _checked_blocks(recording: Recording, clip: Clip, channel: int | None, block_frames: int) -> Iterator[Block]:
    info = recording.info
    if channel is not None and channel >= info.channels:
        raise AudioError(f"{clip.path}: no channel {channel} among its {info.channels}, which count from 0")
    first, last = frames_of(clip, info)
    _log_notes_once(recording)
    position = first
    for block in blocks_of(recording, first, last, block_frames):
        if channel is not None:
            block = block[:, channel : channel + 1]
        # NaN fails every comparison, so this one test finds it too.
        if not recording.holds_integers and not np.abs(block).max() <= MAX_AMPLITUDE:
            bad = np.flatnonzero(~(np.abs(block) <= MAX_AMPLITUDE).all(axis=1))[0]
            kind = f"samples above {MAX_AMPLITUDE:g}" if np.isfinite(block[bad]).all() else "NaN or infinite samples"
            raise AudioError(f"{clip.path}: {kind} at {(position + bad) / info.sample_rate:.3f} s")
        position += len(block)
        yield block
    if position == first:
        raise AudioError(f"{clip.path}: damaged, no samples could be decoded")
    if position < last:
        recording.ended_at(position)
        _log_notes_once(recording)


def stream_channels(clip: Clip) -> Iterator[NDArray[np.float32]]:
    """The clip as it is stored, in blocks of shape (frames, channels): not mixed, resampled or freed of DC."""
    with _opened(clip.path) as recording:
        blocks = _checked_blocks(recording, clip, None, BLOCK_VALUES // recording.info.channels)
        yield from map(np.ascontiguousarray, blocks)


def _mixed(blocks: Iterator[Block], channels: int, path: str) -> Iterator[Samples]:
    if channels == 1:
        yield from (block[:, 0] for block in blocks)
        return
    mixer = Mixer(channels)
    yield from map(mixer.mix, blocks)
    if mixer.cancels:
        raise AudioError(
            f"{path}: its channels cancel when they are averaged, as when one is wired the other way round. "
            "Pick one with the channel setting, such as channel 0."
        )


def _centred(blocks: Iterator[Samples]) -> Iterator[Samples]:
    # The resampler takes the signal to be zero outside the clip, so an offset would ring as a step at each end.
    offset = None
    for block in blocks:
        offset = mean_of(block) if offset is None else offset
        yield constant(block[0] - offset, len(block)) if is_constant(block) else block - offset


def _resampled(blocks: Iterator[Samples], rate: int, new_rate: int) -> Iterator[Samples]:
    resampler, produced = soxr.ResampleStream(rate, new_rate, 1), 0
    step, new_step = (each // math.gcd(rate, new_rate) for each in (rate, new_rate))
    still, owed = 0, np.empty(0, np.float32)
    for block in blocks:
        if is_constant(block) and still > rate + resampler.delay() * rate / new_rate:
            # All that the resampler holds is this constant, so whole steps of it can go round.
            steps, rest = divmod(len(owed) + len(block), step)
            resampled, owed = constant(block[0], steps * new_step), constant(block[0], rest)
        else:
            still = still + len(block) if is_constant(block) else 0
            fed = np.concatenate([owed, block]) if len(owed) else np.ascontiguousarray(block)
            resampled, owed = resampler.resample_chunk(fed), owed[:0]
        produced += len(resampled)
        yield resampled
    tail = resampler.resample_chunk(owed.copy(), last=True)
    # A clip shorter than one sample at the new rate still counts as a clip.
    yield tail if produced + len(tail) else np.zeros(1, np.float32)


def stream_samples(
    clip: Clip,
    sample_rate: int | None,
    channel: int | None,
    source_rate: int | None = None,
    dead: DeadTime | None = None,
) -> Iterator[Samples]:
    """The clip as consecutive mono blocks, less a constant near its DC offset. Callers remove what is left of it."""
    with _opened(clip.path) as recording:
        info = recording.info
        rate = sample_rate or info.sample_rate
        block_frames = max(1, int(BLOCK_VALUES / max(info.channels, rate / info.sample_rate)))
        blocks = _checked_blocks(recording, clip, channel, block_frames)
        if dead is not None:
            blocks = dead._watch(blocks, info.sample_rate, frames_of(clip, info)[0])
        samples = _centred(_mixed(blocks, info.channels if channel is None else 1, clip.path))
        for step in resamplings(info.sample_rate, rate, source_rate):
            samples = _resampled(samples, *step)
        yield from samples


def mean_of(samples: Samples) -> np.float32:
    """Summed in float64, so that subtracting it from a constant leaves exact zeros."""
    return np.float32(samples.mean(dtype=np.float64))


def read_audio(
    path: StrPath,
    sample_rate: int | None = None,
    *,
    channel: int | None = None,
    start: float = 0.0,
    end: float | None = None,
) -> Samples:
    """Mono float32 samples of shape (samples,) with zero mean, at `sample_rate` or else at the file's own.

    Samples that are not finite, or larger than 1e12, are refused. So is a mean of channels that is 20 dB weaker than
    that of unrelated channels would be, as when one is wired the other way round.
    """
    check_channel(channel)
    if sample_rate is not None:
        check_sample_rate(sample_rate)
    samples = np.concatenate(list(stream_samples(Clip(os.fspath(path), start, end), sample_rate, channel)))
    samples -= mean_of(samples)
    return samples
