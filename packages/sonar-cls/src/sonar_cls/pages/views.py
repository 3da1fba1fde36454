"""An event as a page shows it: with some time before and after, and some band above and below."""

import base64
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import audiofeat

from sonar_cls.data.corpora.event import Event
from sonar_cls.pages.lofar_demon import ship_picture
from sonar_cls.pages.ships import is_ship

_POINT_CONTEXT_SECONDS = 1.5
# Of a passage, so much is played, and so much is drawn as LOFAR and DEMON.
_PLAYED_SECONDS, _DRAWN_SECONDS = 20, 120
# So that a header which is not believed is mentioned once, and not for each card.
_began = lru_cache(maxsize=1)(audiofeat.clock_time)


@dataclass(frozen=True)
class View:
    """`boxes` are as the player takes them. `is_cut` if the event lasts longer than an excerpt can.

    `lines` is a ship's LOFAR and DEMON, as a PNG.
    """

    excerpt: audiofeat.Excerpt
    boxes: list[tuple[float, float, float | None, float | None]]
    is_cut: bool = False
    lines: bytes | None = None

    def as_data(self) -> dict[str, Any]:
        """What a card takes as its excerpt."""
        excerpt = self.excerpt
        return {
            "view": [excerpt.start, excerpt.end, excerpt.low_hz, excerpt.high_hz],
            "speed": excerpt.speed,
            "boxes": self.boxes,
            "picture": data_url("image/webp", excerpt.picture),
            "audio": data_url("audio/mpeg", excerpt.audio),
            "lines": self.lines and data_url("image/png", self.lines),
        }


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def view_of(path: str, event: Event, channel: int | None) -> View:
    """Raises `AudioError` if the file cannot be read, or ends before the event."""
    info, seconds = audiofeat.probe(path), event.end - event.start
    if event.start > info.seconds:
        raise audiofeat.AudioError(f"{path}: an event starts at {event.start:g} s, but it lasts {info.seconds:g} s")
    context = min(1.25 * seconds, 2 + seconds / 10) or _POINT_CONTEXT_SECONDS
    band, low = None, event.low or 0.0
    if event.high and low < info.sample_rate / 2:
        band = (low / 2 if low > event.high / 3 else 0.0, 1.6 * event.high)
    end = min(event.end, info.seconds) - 1 / info.sample_rate
    excerpt = audiofeat.read_excerpt(path, event.start - context, event.end + context, band=band, channel=channel)
    if excerpt.end < end:
        # Slowed far down, an excerpt is so short that the context alone could fill it.
        context = (excerpt.end - excerpt.start) / 20
        excerpt = audiofeat.read_excerpt(path, event.start - context, event.end + context, band=band, channel=channel)
    view = View(excerpt, [(event.start, event.end, event.low, event.high)], excerpt.end < end)
    return replace(view, lines=ship_picture(path, event.start, event.end, channel)) if is_ship(event.label) else view


def passage_view(path: str, passage: Event, closest: float, channel: int | None) -> View:
    """The part of a passage around `closest`, the second of its file at which the ship was nearest."""
    last = min(passage.end, audiofeat.probe(path).seconds)

    def around(seconds: float) -> tuple[float, float]:
        start = max(passage.start, min(closest - seconds / 2, last - seconds))
        return start, min(last, start + seconds)

    excerpt = audiofeat.read_excerpt(path, *around(_PLAYED_SECONDS), channel=channel)
    return View(excerpt, [], lines=ship_picture(path, *around(_DRAWN_SECONDS), channel))


def moment(seconds: float) -> str:
    """As the player's axis spells it."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)) + f":{tenths / 10:04.1f}"


def time_at(path: str, seconds: float) -> datetime | None:
    """If the file's name or header says when it began."""
    began = _began(path)
    return began and began + timedelta(seconds=seconds)


def clock(time: datetime | None) -> str:
    """On the recorder's own clock, with its zone if that is known."""
    return f"{time:%Y-%m-%d %H:%M:%S %Z}".strip() if time else ""
