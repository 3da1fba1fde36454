"""From an audio file to mono samples at a chosen rate, a block at a time."""

import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, Clip, check_channel, check_sample_rate

logger = logging.getLogger(__name__)

Samples = NDArray[np.float32]

# Larger samples would overflow a float32 power spectrum. Floats scaled like 32-bit integers are well below it.
MAX_AMPLITUDE = 1e12
_BLOCK_VALUES = 2**17
_UNKNOWN_LENGTH = 2**63 - 1
# How libsndfile's log notes a WAV, AIFF or Ogg file that stops early. An MP3 just yields fewer samples.
_CUT_SHORT = re.compile(r"^\s*(data|SSND) : \d+ \(should be \d+\)|lacks an end-of-stream bit", re.MULTILINE)


@dataclass(frozen=True)
class AudioInfo:
    """What a file's header says. `frames` counts the samples of one channel.

    `cut_short` is true for a WAV, AIFF or Ogg file that stops early; `frames` is then what it really holds.
    """

    sample_rate: int
    channels: int
    frames: int
    seconds: float
    cut_short: bool = False
    notes: tuple[str, ...] = ()


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which restarts the MP3 decoder and garbles the next block.
        return False


@contextmanager
def _opened(path: StrPath) -> Iterator[_SequentialFile]:
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise AudioError(f"{path}: not a file")
        if status.st_size == 0:
            raise AudioError(f"{path}: the file is empty")
        if not os.access(path, os.R_OK):
            raise AudioError(f"{path}: no permission to read it")
        if Path(path).suffix.lower() == ".raw":
            raise AudioError(f"{path}: raw samples have no header to give their rate, so convert the file to WAV")
        # As bytes, a name that is not valid UTF-8 opens too.
        with _SequentialFile(os.fsencode(path) if os.name == "posix" else os.fspath(path)) as file:
            check_sample_rate(file.samplerate, f"{path}: the sample rate")
            if file.channels > MAX_CHANNELS:
                raise AudioError(f"{path}: {file.channels} channels, and the limit is {MAX_CHANNELS}")
            if file.frames == 0:
                raise AudioError(f"{path}: the file is empty (a header and no samples)")
            if file.frames == _UNKNOWN_LENGTH:
                raise AudioError(f"{path}: the file does not give its length, so it was cut short or never closed")
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise AudioError(f"{path}: damaged, or not WAV, FLAC, Ogg, MP3 or AIFF ({cause})") from error
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror}") from error


def probe(path: StrPath) -> AudioInfo:
    """Read the header alone. Raises `AudioError` if the file is unreadable, empty or past the limits."""
    with _opened(path) as file:
        cut_short = bool(_CUT_SHORT.search(file.extra_info))
        return AudioInfo(file.samplerate, file.channels, file.frames, file.frames / file.samplerate, cut_short)


def _mono_blocks(file: _SequentialFile, clip: Clip, channel: int | None, block_frames: int) -> Iterator[Samples]:
    if channel is not None and channel >= file.channels:
        raise AudioError(f"{clip.path}: no channel {channel} among its {file.channels}, which count from 0")
    first = round(min(clip.start * file.samplerate, file.frames))
    last = file.frames if clip.end is None else round(min(clip.end * file.samplerate, file.frames))
    if first >= last:
        raise AudioError(
            f"{clip.path}: the clip from {clip.start:g} s holds no samples "
            f"(the file lasts {file.frames / file.samplerate:g} s)"
        )
    if first:
        file.seek(first)
    position = first
    equal_parts = np.full(file.channels, 1 / file.channels, np.float32)
    while position < last and len(block := file.read(min(block_frames, last - position), "float32", always_2d=True)):
        if channel is not None:
            block = block[:, channel : channel + 1]
        # NaN fails every comparison, so this one test finds it too.
        if not np.abs(block).max() <= MAX_AMPLITUDE:
            bad = np.flatnonzero(~(np.abs(block) <= MAX_AMPLITUDE).all(axis=1))[0]
            kind = f"samples above {MAX_AMPLITUDE:g}" if np.isfinite(block[bad]).all() else "NaN or infinite samples"
            raise AudioError(f"{clip.path}: {kind} at {(position + bad) / file.samplerate:.3f} s")
        position += len(block)
        yield block[:, 0] if block.shape[1] == 1 else block @ equal_parts
    if position == first:
        raise AudioError(f"{clip.path}: damaged, no samples could be decoded")
    # The length of an MP3 can be an estimate, hence the margin.
    if position < 0.99 * last or (last == file.frames and _CUT_SHORT.search(file.extra_info)):
        logger.warning("%s is cut short: using the %.1f s that it holds", clip.path, position / file.samplerate)


def stream_samples(clip: Clip, sample_rate: int | None, channel: int | None) -> Iterator[Samples]:
    """The clip as consecutive mono blocks, less a constant near its DC offset. Callers remove what is left of it."""
    with _opened(clip.path) as file:
        rate = sample_rate or file.samplerate
        block_frames = max(1, int(_BLOCK_VALUES / max(file.channels, rate / file.samplerate)))
        resampler = soxr.ResampleStream(file.samplerate, rate, 1) if rate != file.samplerate else None
        offset, produced = None, 0
        for block in _mono_blocks(file, clip, channel, block_frames):
            # The resampler takes the signal to be zero outside the clip, so an offset would ring as a step at each end.
            offset = mean_of(block) if offset is None else offset
            block = block - offset if resampler is None else resampler.resample_chunk(block - offset)
            produced += len(block)
            yield block
        if resampler is not None:
            tail = resampler.resample_chunk(np.empty(0, np.float32), last=True)
            # A clip shorter than one sample at the new rate still counts as a clip.
            yield tail if produced + len(tail) else np.zeros(1, np.float32)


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
    """Mono float32 samples of shape (samples,) with zero mean, at `sample_rate` or else at the file's own."""
    check_channel(channel)
    if sample_rate is not None:
        check_sample_rate(sample_rate)
    samples = np.concatenate(list(stream_samples(Clip(os.fspath(path), start, end), sample_rate, channel)))
    samples -= mean_of(samples)
    return samples
