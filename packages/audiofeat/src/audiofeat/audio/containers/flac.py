"""FLAC (RFC 9639). Its frames are numbered, so the last whole one gives the true length."""

import re
from dataclasses import dataclass
from itertools import pairwise

import soundfile

from audiofeat.audio.containers.layout import CUT_SHORT, UNDERSTATED, Bytes, Layout, Part, repaired

_TAG = re.compile(rb"APETAGEX|ID3|TAG")
_STREAMINFO_BYTES = 42
_HEADER_BYTES = 16
_STEP_BYTES = 2**14
_LARGEST_FRAME = 2**21
# A longer file is searched for joins only if the numbers of its frames are out of order.
_SEARCHED_BYTES = 2**21
_LENGTH_MASK = 2**36 - 1


@dataclass(frozen=True)
class _Frame:
    offset: int
    first: int
    last: int


class _Stream:
    """One `fLaC` stream of a file."""

    def __init__(self, data: Bytes, start: int) -> None:
        self._data = data
        self._info = data.at(start, _STREAMINFO_BYTES)
        self.stated = int.from_bytes(self._info[18:26]) & _LENGTH_MASK
        position = start + 4
        while len(block := data.at(position, 4)) == 4:
            position += 4 + int.from_bytes(block[1:])
            if block[0] & 128:
                break
        self.audio = position
        self._model = data.at(position, _HEADER_BYTES)
        self.opening = self._frame(self._model, position) if self._model[:2] in (b"\xff\xf8", b"\xff\xf9") else None
        # Early encoders could vary the size of frames without saying so, which leaves their numbers unclear.
        self.is_numbered = self._model[:2] == b"\xff\xf9" or self._info[8:10] == self._info[10:12]

    def header(self, frames: int) -> bytes:
        """With that length, and without the seek table, which may point past the end."""
        fields = int.from_bytes(self._info[18:26]) & ~_LENGTH_MASK | frames & _LENGTH_MASK
        return b"fLaC\x80" + self._info[5:18] + fields.to_bytes(8) + bytes(16)

    def frame_before(self, stop: int) -> _Frame | None:
        for end in range(stop, self.audio, -_STEP_BYTES):
            first = max(self.audio, end - _STEP_BYTES)
            window, found = self._data.at(first, min(stop, end + _HEADER_BYTES) - first), end - first
            while (found := window.rfind(self._model[:2], 0, found + 1)) >= 0:
                if frame := self._frame(window[found : found + _HEADER_BYTES], first + found):
                    return frame
        return None

    def _frame(self, header: bytes, offset: int) -> _Frame | None:
        if len(header) < 6 or (header[2] ^ self._model[2]) & 15 or (header[3] ^ self._model[3]) & 15:
            return None
        # The number is coded as UTF-8 is.
        ones = 8 - (header[4] ^ 255).bit_length()
        number, position = header[4] & 127 >> ones, 4 + max(1, ones)
        for byte in header[5:position]:
            number = number << 6 | byte & 63
        code = header[2] >> 4
        if code in (6, 7):
            size = int.from_bytes(header[position : position + code - 5]) + 1
            position += code - 5
        else:
            size = 192 if code == 1 else 144 << code if code < 6 else 1 << code
        position += {12: 1, 13: 2, 14: 2}.get(header[2] & 15, 0)
        if not code or ones in (1, 8) or position >= len(header) or _crc8(header[: position + 1]):
            return None
        first = number if header[1] & 1 else number * int.from_bytes(self._info[10:12])
        return _Frame(offset, first, first + size)

    def whole_frames(self, stop: int) -> tuple[int, int]:
        """The offset and the sample at which the last whole frame before `stop` ends."""
        if (frame := self.frame_before(stop)) is None:
            return self.audio, 0
        if frame.last != self.stated:
            # Sound can look like a frame's header. A true one follows on from the one before it.
            while (before := self.frame_before(frame.offset)) and before.last != frame.first:
                frame = before
        content = self._data.at(frame.offset, min(stop - frame.offset, _LARGEST_FRAME))
        whole = _passes_crc16(content) or any(_passes_crc16(content[: tag.start()]) for tag in _TAG.finditer(content))
        return (stop, frame.last) if whole else (frame.offset, frame.first)

    def in_order(self) -> bool:
        span = self._data.size - self.audio
        shares = sorted({*(2.0**-k for k in range(12)), *(1 - 2.0**-k for k in range(1, 12)), 0.3, 0.43, 0.61})
        frames = [self.frame_before(self.audio + int(span * share)) for share in shares]
        return all(a.offset == b.offset or a.last <= b.first for a, b in pairwise(filter(None, frames)))


def layout(data: Bytes) -> Layout | None:
    start = data.after_id3(0)
    if not _starts_stream(data, start):
        return None
    stream = _Stream(data, start)
    if stream.opening is None or not stream.is_numbered:
        return Layout()
    if data.size > _SEARCHED_BYTES and stream.in_order() and stream.whole_frames(data.size)[1] == stream.stated:
        return Layout()
    parts, notes, recordings = [], [], 0
    while True:
        stop = _next_stream(data, min(stream.audio, data.size))
        end, last = stream.whole_frames(stop) if stream.opening else (stream.audio, 0)
        skipped = stream.opening.first if stream.opening else 0
        if not recordings and stop == data.size and not skipped and _is_as_stated(data, stream, end, last):
            return Layout()
        frames = last - skipped
        if frames != stream.stated or end < stop:
            notes.append(UNDERSTATED if frames > stream.stated else CUT_SHORT)
        if frames > 0:
            # libFLAC cannot seek in a piece that was copied out of a longer stream.
            parts.append(Part(stream.audio, end, stream.header(frames), needs_ffmpeg=bool(skipped)))
        recordings += 1
        if stop == data.size:
            return repaired(parts, notes, recordings)
        stream = _Stream(data, stop)


def _is_as_stated(data: Bytes, stream: _Stream, end: int, last: int) -> bool:
    if end == data.size:
        return last == stream.stated
    # The last frame is either cut or followed by stray bytes, and only decoding it tells which.
    frame = stream.frame_before(data.size)
    if frame is None or frame.last != stream.stated:
        return False
    try:
        with soundfile.SoundFile(data.name) as file:
            file.seek(frame.last - 1)
            return len(file.read(1)) == 1
    except soundfile.LibsndfileError:
        return False


def _starts_stream(data: Bytes, offset: int) -> bool:
    return data.at(offset, 8) in (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")


def _next_stream(data: Bytes, position: int) -> int:
    while (position := data.find(b"fLaC", position)) < data.size and not _starts_stream(data, position):
        position += 1
    return position


def _crc8(content: bytes) -> int:
    crc = 0
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0x107) if crc & 128 else crc << 1
    return crc


def _passes_crc16(frame: bytes) -> bool:
    """FLAC's polynomial is (x + 1)(x^15 + x + 1). A loop over the bytes would take longer than decoding them."""
    rest = int.from_bytes(frame)
    if rest.bit_count() % 2:
        return False
    while (bits := rest.bit_length()) > 15:
        # For a power of two k, x^(15k) leaves the remainder x^k + 1.
        k = 1 << ((bits - 1) // 15).bit_length() - 1
        high = rest >> 15 * k
        rest ^= high << 15 * k ^ high << k ^ high
    return rest == 0
