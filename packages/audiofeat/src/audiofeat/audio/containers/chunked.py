"""WAV, RF64, W64, AIFF, CAF and AU: a header, then samples whose size a recorder fills in last, if it gets to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import Literal

from audiofeat.audio.containers import recorders
from audiofeat.audio.containers.layout import CUT_SHORT, EXPANDED, TRIGGERED, UNDERSTATED, Bytes, Layout, Part, repaired

_NAME = re.compile(rb"[A-Za-z0-9_][ -~]{3}")
_METADATA = re.compile(rb"LIST|list|id3 |ID3 |cue |bext|iXML|guan|wamd|smpl|_PMX|JUNK|junk|ANNO|COMT|MARK|NAME|APPL")
_TAG = re.compile(rb"TAG|ID3[\2-\4]|APETAGEX")
_STRAY_BYTES = 16
_PADDING_BYTES = 2**12
_METADATA_BYTES = 2**16
# Longer samples are handed over in slices, as their size would not fit in the header.
_SLICE_BYTES = 2**31 - 2**24


@dataclass(frozen=True)
class _Dialect:
    signature: re.Pattern[bytes]
    order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    # W64's sizes count the chunk's own header.
    size_surplus: int = 0

    @property
    def chunk_header(self) -> int:
        return self.name_bytes + self.size_bytes


_RF64 = _Dialect(re.compile(rb"RF64....WAVE", re.DOTALL), "little")
_CAF = _Dialect(re.compile(rb"caff\0\x01\0\0desc"), "big", 8, 4, 8, 1)
_AU = _Dialect(re.compile(rb"\.snd\0\0......\0\0\0", re.DOTALL), "big")
_DIALECTS = {
    b"RIFF": _Dialect(re.compile(rb"RIFF....WAVE", re.DOTALL), "little"),
    b"RIFX": _Dialect(re.compile(rb"RIFX....WAVE", re.DOTALL), "big"),
    b"RF64": _RF64,
    b"riff": _Dialect(re.compile(rb"riff\x2e\x91\xcf\x11"), "little", 40, 16, 8, 8, 24),
    b"FORM": _Dialect(re.compile(rb"FORM....AIF[FC]", re.DOTALL), "big"),
    b"caff": _CAF,
    b".snd": _AU,
}


@dataclass(frozen=True)
class _Header:
    """It runs from `start` to `samples`, which it says end at `end`. Its fields of size are (place, width, origin)."""

    dialect: _Dialect
    start: int
    samples: int
    end: int
    fields: tuple[tuple[int, int, int], ...]
    frame_bytes: int
    sample_rate: int = 0

    def parts(self, data: Bytes, stop: int) -> Iterator[Part]:
        """The samples up to `stop`, under a header that tells the truth."""
        step = _SLICE_BYTES - _SLICE_BYTES % self.frame_bytes if self.fields[0][1] == 4 else data.size
        for first in range(self.samples, stop, step):
            last = min(first + step, stop)
            header = bytearray(data.at(self.start, self.samples - self.start))
            for place, width, origin in self.fields:
                size = self.samples + last - first - origin
                header[place - self.start : place - self.start + width] = size.to_bytes(width, self.dialect.order)
            yield Part(first, last, bytes(header))


def layout(data: Bytes) -> Layout | None:
    header = _header_at(data, data.after_id3(0))
    if header is None:
        return None
    found = Layout() if header.end == data.size else _repaired(data, header)
    if header.frame_bytes == 2 and recorders.is_triggered(data):
        parts = header.parts(data, header.end) if found.parts == (Part(),) else found.parts
        marked = [replace(p, skips=tuple(recorders.skipped_stretches(data, p.start, p.stop or 0))) for p in parts]
        if any(part.skips for part in marked):
            found = Layout(tuple(marked), (*found.notes, TRIGGERED))
    if (factor := recorders.time_expansion(metadata(data, b"guan"), header.sample_rate)) > 1:
        found = Layout(found.parts, (*found.notes, EXPANDED), factor)
    return found


def _repaired(data: Bytes, header: _Header | None) -> Layout:
    parts: list[Part] = []
    notes: list[str] = []
    recordings = 0
    while header is not None:
        stop, following, note = _extent(data, header)
        notes += [note] if note else []
        if not recordings and stop == header.end and following is None:
            return Layout(notes=tuple(notes))
        parts += header.parts(data, stop)
        recordings += 1
        header = following
    return repaired(parts, notes, recordings)


def metadata(data: Bytes, wanted: bytes) -> bytes:
    """The chunk of this name, before or after the samples. Empty if there is none."""
    if header := _header_at(data, 0):
        first = _chunks(data, header.dialect, header.dialect.first_chunk)
        before = takewhile(lambda chunk: chunk[1] + chunk[2] < header.samples, first)
        for name, body, size in chain(before, _chunks(data, header.dialect, _padded(header))):
            if name == wanted:
                return data.at(body, min(size, _METADATA_BYTES))
    return b""


def _chunks(data: Bytes, dialect: _Dialect, position: int) -> Iterator[tuple[bytes, int, int]]:
    while len(chunk := data.at(position, dialect.chunk_header)) == dialect.chunk_header and _NAME.match(chunk):
        size = max(0, int.from_bytes(chunk[dialect.name_bytes :], dialect.order) - dialect.size_surplus)
        yield chunk[:4], position + dialect.chunk_header, size
        position += dialect.chunk_header + size + -size % dialect.alignment


def _header_at(data: Bytes, start: int) -> _Header | None:
    head = data.at(start, 36)
    dialect = _DIALECTS.get(head[:4])
    if dialect is None or not dialect.signature.match(head):
        return None

    def number(place: int, width: int) -> int:
        return int.from_bytes(data.at(place, width), dialect.order)

    if dialect is _AU:
        samples, size = start + max(24, number(start + 4, 4)), number(start + 8, 4)
        end = data.size if size == 2**32 - 1 else samples + size
        return _Header(dialect, start, samples, end, ((start + 8, 4, samples),), 24 * max(1, number(start + 22, 2)))
    frame_bytes, rate = 1, 0
    for name, body, size in _chunks(data, dialect, start + dialect.first_chunk):
        if name == b"fmt ":
            frame_bytes, rate = number(body + 12, 2), number(body + 4, 4)
        elif name == b"COMM":
            frame_bytes = number(body, 2) * -(-number(body + 6, 2) // 8)
        elif name in (b"data", b"SSND"):
            samples, width = body, dialect.size_bytes
            fields = [(body - width, width, body - dialect.size_surplus)]
            if dialect is _CAF:
                samples, size = body + 4, data.size - body if size == 2**64 - 1 else size
            elif dialect is _RF64 and head[12:16] == b"ds64":
                fields, size = [(start + 28, 8, body), (start + 20, 8, start + 8)], number(start + 28, 8)
            else:
                fields.append((start + dialect.name_bytes, width, start if dialect.size_surplus else start + 8))
            if name == b"SSND":
                samples = body + 8 + number(body, 4)
            return _Header(dialect, start, samples, max(samples, body + size), tuple(fields), max(1, frame_bytes), rate)
    return None


def _padded(header: _Header) -> int:
    return header.end + (header.start - header.end) % header.dialect.alignment


def _extent(data: Bytes, header: _Header) -> tuple[int, _Header | None, str | None]:
    """Where the samples really stop, the header of a recording that is joined on, and what was wrong."""
    if header.end <= data.size:
        # Some writers leave out the byte that pads an odd size.
        for position in dict.fromkeys((_padded(header), header.end)):
            position = _after_metadata(data, header.dialect, position)
            if following := _header_at(data, position):
                return header.end, following, None
            if data.size - position < _STRAY_BYTES:
                return header.end, None, None
            if _TAG.match(data.at(position, 8)) and _is_tag(data, position):
                return header.end, _next_header(data, header, position), None
            if header.end > header.samples and data.zeros_from(position):
                unread = f"The {data.size - position:,} zero bytes past the length that its header gives are left out."
                return header.end, None, unread if data.size - position > _PADDING_BYTES else None
            if position > _padded(header):
                following = _next_header(data, header, position)
                stray = (following.start if following else data.size) - position
                return header.end, following, f"The {stray:,} unknown bytes after its metadata are left out."
    following = _next_header(data, header, header.samples)
    stop = _before_metadata(data, header, following.start if following else data.size)
    return stop, following, None if stop == header.end else CUT_SHORT if stop < header.end else UNDERSTATED


def _is_tag(data: Bytes, position: int) -> bool:
    # Three letters turn up in samples by chance, so an ID3v1 tag must also be the right distance from an end.
    return data.at(position, 3) != b"TAG" or data.size - position == 128 or bool(_header_at(data, position + 128))


def _after_metadata(data: Bytes, dialect: _Dialect, start: int) -> int:
    """Samples can look like a chunk, so one of an unknown name counts only if it leads to a known one or an end."""
    sure = position = start
    for name, body, size in _chunks(data, dialect, start):
        if _header_at(data, position):
            return position
        position = body + size + -size % dialect.alignment
        if _METADATA.match(name) and size < 2**24:
            sure = min(position, data.size)
        elif body + size > data.size:
            return sure
    return position if data.size - position < _STRAY_BYTES or data.zeros_from(position) else sure


def _before_metadata(data: Bytes, header: _Header, stop: int) -> int:
    """Where the chunks begin that end at `stop`, since a wrong size does not lead to them."""
    first = max(header.samples, stop - _METADATA_BYTES)
    for match in _METADATA.finditer(data.at(first, max(0, stop - first))):
        for _, body, size in _chunks(data, header.dialect, first + match.start()):
            if 0 <= stop - body - size < header.dialect.alignment:
                return first + match.start()
    return stop


def _next_header(data: Bytes, header: _Header, position: int) -> _Header | None:
    magic = data.at(header.start, 4)
    while (position := data.find(magic, position)) < data.size:
        if found := _header_at(data, position):
            return found
        position += 1
    return None
