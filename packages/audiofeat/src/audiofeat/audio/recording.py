"""A file as one run of frames of a known length, however many parts it has and whichever decoders they need."""

import os
import stat
import threading
from collections import OrderedDict
from dataclasses import dataclass, replace

import numpy as np
import soundfile

from audiofeat.audio.containers import layout_of
from audiofeat.audio.containers.layout import CUT_SHORT, MISCOUNTED, Bytes, Layout, Part
from audiofeat.audio.decoders import (
    UNKNOWN_LENGTH,
    Block,
    Decoder,
    FFmpeg,
    changes_format,
    native_name,
    open_decoder,
)
from audiofeat.errors import AudioError
from audiofeat.settings import MAX_CHANNELS, check_sample_rate

BLOCK_VALUES = 2**17
_CODEC_PADDING = 2304
_REMEMBERED_FILES = 1024


@dataclass(frozen=True)
class AudioInfo:
    """What a file really holds. `frames` counts the samples of one channel.

    `notes` has a sentence for each thing that was repaired. `cut_short` is true if the file stops early.
    """

    sample_rate: int
    channels: int
    frames: int
    seconds: float
    cut_short: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Contents:
    info: AudioInfo
    parts: tuple[Part, ...]
    lengths: tuple[int, ...]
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
        self._index = self._offset = 0
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise AudioError(f"{path}: not a file")
        if status.st_size == 0:
            raise AudioError(f"{path}: the file is empty")
        if path.lower().endswith(".raw"):
            raise AudioError(f"{path}: raw samples have no header to give their rate, so convert the file to WAV")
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
        notes, shapes, lead_ins, parts = list(layout.notes), [], [], []
        lengths: list[int] = []
        for part in layout.parts:
            self.close()
            decoder = self._decoder = open_decoder(self.path, part)
            check_sample_rate(decoder.sample_rate, f"{self.path}: the sample rate")
            if decoder.channels > MAX_CHANNELS:
                raise AudioError(f"{self.path}: {decoder.channels} channels, and the limit is {MAX_CHANNELS}")
            shapes.append((decoder.sample_rate, decoder.channels))
            if shapes[-1] != shapes[0]:
                raise changes_format(self.path, sum(lengths) / shapes[0][0])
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
            lengths.append(length)
            parts.append(part)
        if len(parts) > 1:
            self.close()
        if not (frames := sum(lengths)):
            raise AudioError(f"{self.path}: the file is empty (a header and no samples)")
        rate, channels = shapes[0]
        info = AudioInfo(rate, channels, frames, frames / rate, CUT_SHORT in notes, tuple(dict.fromkeys(notes)))
        lead_in = None if None in lead_ins else lead_ins[0]
        contents = _Contents(info, tuple(parts), tuple(lengths), lead_in, len(parts) == 1 and decoder.holds_integers)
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
        index = 0
        while index + 1 < len(self._contents.lengths) and frame >= self._contents.lengths[index]:
            frame -= self._contents.lengths[index]
            index += 1
        if index != self._index or frame < self._offset:
            self.close()
            self._index, self._offset = index, 0
        lead_in = self._contents.lead_in
        if lead_in is not None and frame - lead_in > self._offset:
            self._offset = frame - lead_in
            self._open().seek(self._offset)
        while self._index == index and self._offset < frame:
            if not len(self.read(min(frame - self._offset, BLOCK_VALUES // self.info.channels))):
                break

    def read(self, frames: int) -> Block:
        """The next `frames` frames, or as many as are left."""
        lengths, blocks = self._contents.lengths, []
        while frames:
            if self._offset == lengths[self._index]:
                if self._index + 1 == len(lengths):
                    break
                self.close()
                self._index, self._offset = self._index + 1, 0
                continue
            block = self._open().read(min(frames, lengths[self._index] - self._offset))
            if not len(block):
                break
            blocks.append(block)
            self._offset += len(block)
            frames -= len(block)
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty((0, self.info.channels), np.float32), *blocks])

    def _open(self) -> Decoder:
        if self._decoder is None:
            self._decoder = open_decoder(self.path, self._contents.parts[self._index])
        return self._decoder

    def close(self) -> None:
        if self._decoder is not None:
            self._decoder.close()
            self._decoder = None
