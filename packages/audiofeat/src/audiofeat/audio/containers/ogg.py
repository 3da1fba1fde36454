"""Ogg (RFC 3533). Files that are joined make a chain, of which libsndfile reads only the first link."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from audiofeat.audio.containers.layout import CUT_SHORT, FILLED, LOST, MISCOUNTED, Bytes, Layout, Part, repaired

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
    headers_stop: int = 0
    is_multiplexed: bool = False
    # Where the sound stops, where it goes on, and the granule at which it stopped.
    gaps: list[tuple[int, int, int]] = field(default_factory=list)
    miscounted: bool = False
    # Its last page claims more samples to a packet than any other does.
    doubtful: bool = False
    densest: float = 0.0

    def add(self, page: _Page) -> None:
        same_stream = page.serial == self.last.serial
        self.is_multiplexed |= not same_stream
        missing = max(0, page.number - self.last.number - 1) if same_stream else 0
        # A capture of a stream may begin at any page and position.
        if page.start != self.last.stop or (missing and self.granule):
            self.gaps.append((self.last.stop, page.start, self.granule))
        elif not (page.granule or self.granule):
            self.headers_stop = page.stop
        if same_stream and page.packets:
            ceiling = self.granule + (page.packets + 255 * missing) * _LONGEST_PACKET if self.granule else 2**63
            self.miscounted |= not self.granule <= page.granule <= ceiling or (page.closes and not page.granule)
            density = (page.granule - self.granule) / page.packets
            self.doubtful, self.densest = density > self.densest, max(density, self.densest)
            self.granule = page.granule
        self.last = page

    def around_gaps(self, data: Bytes) -> Iterator[Part]:
        """The stretches of whole pages. Each is placed by the granule at its end."""
        headers = data.at(self.start, self.headers_stop - self.start)
        stretches = pairwise([(0, self.headers_stop, 0), *self.gaps, (self.last.stop, 0, self.granule)])
        for index, ((_, start, before), (stop, _, granule)) in enumerate(stretches):
            if granule > before:
                yield Part(start, stop, headers, needs_ffmpeg=True, span=granule - before if index else 0)


def layout(data: Bytes) -> Layout | None:
    if not data.head.startswith(b"OggS"):
        return None
    links: list[_Link] = []
    for page in _pages(data):
        if not links or (page.opens and not links[-1].last.opens):
            links.append(_Link(page.start, page))
        else:
            links[-1].add(page)
    parts: list[Part] = []
    notes = []
    for link in links:
        can_fill = link.gaps and link.headers_stop and not (link.miscounted or link.is_multiplexed)
        notes += [FILLED] if can_fill else [LOST] if link.gaps else [MISCOUNTED] if link.miscounted else []
        notes += [] if link.last.closes else [CUT_SHORT]
        if can_fill:
            parts += link.around_gaps(data)
        elif link.granule or link.miscounted:
            stop = None if (link.start, link.last.stop) == (0, data.size) else link.last.stop
            is_damaged = bool(link.gaps) or link.miscounted
            parts.append(Part(link.start, stop, doubtful=link.doubtful, needs_ffmpeg=is_damaged))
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
