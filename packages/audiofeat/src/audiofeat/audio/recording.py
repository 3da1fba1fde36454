"""A file as one run of frames of a known length, however many parts it has and whichever decoders they need."""

import os
import stat
import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import soundfile

from audiofeat.audio.containers import layout_of
from audiofeat.audio.containers.layout import CUT_SHORT, LOST, MISCOUNTED, Bytes, Layout, Part
from audiofeat.audio.containers.recorders import MARKER_FRAMES
from audiofeat.audio.decoders import (
    UNKNOWN_LENGTH,
    Block,
    Decoder,
    FFmpeg,
    changes_format,
    native_name,
    open_decoder,
)
from audiofeat.audio.files import RECORDERS_SUFFIXES, StrPath
from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, check_sample_rate

BLOCK_VALUES = 2**17
_CODEC_PADDING = 2304
_REMEMBERED_FILES = 2**14


@dataclass(frozen=True)
class AudioInfo:
    """What a file really holds. `frames` counts the samples of one channel.

    `notes` has a sentence for each thing that was repaired. `cut_short` is true if the file stops early.
    `time_expansion` is how many times as slowly other programs play it; the other fields are as it was recorded.

    A WAV whose GUANO metadata has `TE: 10` is read at ten times the rate in its header, unless it is above 96 kHz and
    already at GUANO's `Samplerate`. An AudioMoth's triggered file is known by its name, or by its comment if renamed.
    """

    sample_rate: int
    channels: int
    frames: int
    seconds: float
    cut_short: bool = False
    notes: tuple[str, ...] = ()
    time_expansion: int = 1

    @property
    def times_hold(self) -> bool:
        """False if a stretch of unknown length is missing, so that what follows it comes too early."""
        return LOST not in self.notes


# A part's index, or None for silence; the first frame in that part; and the length.
_Piece = tuple[int | None, int, int]


@dataclass(frozen=True)
class _Contents:
    info: AudioInfo
    parts: tuple[Part, ...]
    pieces: tuple[_Piece, ...]
    ends: tuple[int, ...]
    lead_in: int | None
    holds_integers: bool


# Finding the length can take a pass over the file, which each of its stretches must not repeat.
_known: OrderedDict[object, _Contents] = OrderedDict()
_known_lock = threading.Lock()


class Recording:
    """`version` changes when the file does. Unless `seeks` is true, going back means decoding from the start."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._decoder: Decoder | None = None
        self._index = self._offset = self._position = 0
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            list(Path(path).iterdir())  # If it cannot be listed, that is the cause to name.
        if not stat.S_ISREG(status.st_mode):
            raise AudioError(f"{path}: not a file")
        if status.st_size == 0:
            raise AudioError(f"{path}: the file is empty")
        if path.lower().endswith(".raw"):
            raise AudioError(f"{path}: raw samples have no header to give their rate, so convert the file to WAV")
        if Path(path).suffix.lower() in RECORDERS_SUFFIXES:
            raise AudioError(f"{path}: a recorder's own format, so convert it to WAV with its maker's program")
        try:
            with open(native_name(path), "rb") as file:  # noqa: PTH123
                data = Bytes(file, status.st_size)
                # The header too, as the clock may not tick between two writes.
                self.version = (path, status.st_ino, status.st_size, status.st_mtime_ns, data.head)
                self._contents = _known.get(self.version) or self._examine(layout_of(data))
        except BaseException as error:
            self.close()
            if isinstance(error, PermissionError):
                raise AudioError(f"{path}: no permission to read it") from error
            if isinstance(error, soundfile.LibsndfileError):
                raise AudioError(f"{path}: damaged ({error.error_string.rstrip('.')})") from error
            raise
        self.info = self._contents.info
        self.seeks = self._contents.lead_in is not None
        self.holds_integers = self._contents.holds_integers
        self.seeks_at_once = self._contents.lead_in == 0

    def _examine(self, layout: Layout) -> _Contents:
        notes, shapes, lead_ins = list(layout.notes), [], []
        parts: list[Part] = []
        pieces: list[_Piece] = []
        for part in layout.parts:
            self.close()
            decoder = self._decoder = open_decoder(self.path, part)
            check_sample_rate(decoder.sample_rate, f"{self.path}: the sample rate")
            if decoder.channels > MAX_CHANNELS:
                raise AudioError(f"{self.path}: {decoder.channels} channels, and the limit is {MAX_CHANNELS}")
            shapes.append((decoder.sample_rate, decoder.channels))
            if shapes[-1] != shapes[0]:
                raise changes_format(self.path, sum(piece[2] for piece in pieces) / shapes[0][0])
            lead_ins.append(decoder.lead_in)
            length = part.frames or decoder.frames
            if part.doubtful or length == UNKNOWN_LENGTH:
                length = 0
                while count := len(decoder.read(BLOCK_VALUES // decoder.channels)):
                    length += count
                overstated = length + _CODEC_PADDING < decoder.frames < UNKNOWN_LENGTH
                if overstated and not part.endless and not layout.notes:
                    notes.append(MISCOUNTED)
                self.close()
            if isinstance(decoder, FFmpeg):
                notes += decoder.notes
                part = replace(part, needs_ffmpeg=True)
            pieces += (piece for piece in _pieces(len(parts), part, length) if piece[2] > 0)
            parts.append(part)
        if len(parts) > 1:
            self.close()
        if not pieces:
            raise AudioError(f"{self.path}: the file is empty (a header and no samples)")
        ends = tuple(accumulate(length for *_, length in pieces))
        rate, channels = shapes[0][0] * layout.time_expansion, shapes[0][1]
        check_sample_rate(rate, f"{self.path}: the sample rate")
        said = tuple(dict.fromkeys(notes))
        info = AudioInfo(rate, channels, ends[-1], ends[-1] / rate, CUT_SHORT in said, said, layout.time_expansion)
        lead_in = None if None in lead_ins else lead_ins[0]
        holds_integers = len(parts) == 1 and decoder.holds_integers
        contents = _Contents(info, tuple(parts), tuple(pieces), ends, lead_in, holds_integers)
        self._remember(contents)
        return contents

    def _remember(self, contents: _Contents) -> None:
        with _known_lock:
            _known[self.version] = contents
            if len(_known) > _REMEMBERED_FILES:
                _known.popitem(last=False)

    def ended_at(self, frame: int) -> None:
        """The decoder stopped early, at damage that only decoding shows. From now on the file is that long."""
        notes = tuple(dict.fromkeys([*self.info.notes, CUT_SHORT]))
        self.info = replace(self.info, frames=frame, seconds=frame / self.info.sample_rate, cut_short=True, notes=notes)
        self._remember(replace(self._contents, info=self.info))

    def seek(self, frame: int) -> None:
        self._position = frame

    def read(self, frames: int) -> Block:
        """The next `frames` frames, or as many as are left. If they are all put in as silence, they are `constant`."""
        ends, blocks = self._contents.ends, []
        while frames and self._position < ends[-1]:
            at = bisect_right(ends, self._position)
            (index, first, length), left = self._contents.pieces[at], ends[at] - self._position
            if index is None:
                block = constant(0, min(frames, left), self.info.channels)
            elif not len(block := self._decoded(index, first + length - left, min(frames, left))):
                break
            blocks.append(block)
            self._position += len(block)
            frames -= len(block)
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty((0, self.info.channels), np.float32), *blocks])

    def _decoded(self, index: int, first: int, frames: int) -> Block:
        if self._decoder is None or index != self._index or first < self._offset:
            self.close()
            self._decoder, self._index, self._offset = open_decoder(self.path, self._contents.parts[index]), index, 0
        lead_in = self._contents.lead_in
        if lead_in is not None and first - lead_in > self._offset:
            self._offset = first - lead_in
            self._decoder.seek(self._offset)
        while True:
            to_skip = min(first - self._offset, BLOCK_VALUES // self.info.channels)
            block = self._decoder.read(to_skip or frames)
            self._offset += len(block)
            if not (to_skip and len(block)):
                return block

    def close(self) -> None:
        if self._decoder is not None:
            self._decoder.close()
            self._decoder = None


def _pieces(index: int, part: Part, length: int) -> Iterator[_Piece]:
    yield None, 0, part.span - length
    first = 0
    for marker, skipped in part.skips:
        yield index, first, marker - first
        yield None, 0, skipped
        first = marker + MARKER_FRAMES
    yield index, first, length - first


def constant(value: float | np.float32, *shape: int) -> Block:
    """It takes no memory, and `is_constant` knows it at once, so that hours of silence cost next to nothing."""
    return np.broadcast_to(np.float32(value), shape)


def is_constant(block: Block) -> bool:
    return len(block) > 1 and block.strides[0] == 0


def why_missing(path: StrPath, error: OSError) -> str:
    if isinstance(error, FileNotFoundError) and Path(path).is_symlink():
        return f"it is a link to {Path(path).readlink()}, which is not there. Is a drive unplugged?"
    return str(error.strerror)
