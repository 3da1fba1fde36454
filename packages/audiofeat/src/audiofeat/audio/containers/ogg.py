"""Ogg (RFC 3533). Files that are joined make a chain, of which libsndfile reads only the first link."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from audiofeat.audio.containers.layout import CUT_SHORT, GAP, MISCOUNTED, Bytes, Layout, Part, repaired

_LONGEST_PACKET = 5760
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True, slots=True)
class _Page:
    start: int
    stop: int
    opens: bool
    closes: bool
    granule: int
    serial: bytes
    number: int
    packets: int


@dataclass
class _Link:
    """One recording of a chain, as far as its pages have been seen."""

    start: int
    last: _Page
    granule: int = 0
    has_gap: bool = False
    miscounted: bool = False
    # Its last page claims more samples to a packet than any other does.
    doubtful: bool = False
    densest: float = 0.0

    def add(self, page: _Page) -> None:
        same_stream = page.serial == self.last.serial
        self.has_gap |= page.start != self.last.stop or (same_stream and page.number > self.last.number + 1)
        if same_stream and page.packets:
            # A capture of a stream may begin at any position.
            ceiling = self.granule + page.packets * _LONGEST_PACKET if self.granule else 2**63
            self.miscounted |= not self.granule <= page.granule <= ceiling or (page.closes and not page.granule)
            density = (page.granule - self.granule) / page.packets
            self.doubtful, self.densest = density > self.densest, max(density, self.densest)
            self.granule = page.granule
        self.last = page


def layout(data: Bytes) -> Layout | None:
    if not data.head.startswith(b"OggS"):
        return None
    links: list[_Link] = []
    for page in _pages(data):
        if not links or (page.opens and not links[-1].last.opens):
            links.append(_Link(page.start, page))
        else:
            links[-1].add(page)
    parts, notes = [], []
    for link in links:
        notes += [GAP] if link.has_gap else [MISCOUNTED] if link.miscounted else []
        notes += [] if link.last.closes else [CUT_SHORT]
        if link.granule or link.miscounted:
            stop = None if (link.start, link.last.stop) == (0, data.size) else link.last.stop
            parts.append(Part(link.start, stop, doubtful=link.doubtful, needs_ffmpeg=link.has_gap or link.miscounted))
    return repaired(parts, notes, len(links)) if links else Layout()


def _pages(data: Bytes) -> Iterator[_Page]:
    """Those that are whole and pass their checksum."""
    position = 0
    while len(header := data.at(position, 27)) == 27:
        lacing = data.at(position + 27, header[26])
        content = header[:22] + bytes(4) + data.at(position + 26, 1 + len(lacing) + sum(lacing))
        if not header.startswith(b"OggS") or checksum(content) != header[22:26]:
            position = data.find(b"OggS", position + 1)
            continue
        yield _Page(
            start=position,
            stop=(position := position + len(content)),
            opens=bool(header[5] & 2),
            closes=bool(header[5] & 4),
            granule=int.from_bytes(header[6:14], "little", signed=True),
            serial=header[14:18],
            number=int.from_bytes(header[18:22], "little"),
            packets=len(lacing) - lacing.count(255),
        )


def checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits of each byte mirrored, and with no inversion at either end."""
    crc = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4).translate(_MIRRORED)
