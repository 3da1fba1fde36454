"""An event as a page shows it: with some time before and after, and some band above and below."""

import base64
from dataclasses import dataclass
from typing import Any

import audiofeat

from sonar_cls.data.corpora.event import Event

_POINT_CONTEXT_SECONDS = 1.5


@dataclass(frozen=True)
class View:
    """`boxes` are as the player takes them. `is_cut` if the event lasts longer than an excerpt can."""

    excerpt: audiofeat.Excerpt
    boxes: list[tuple[float, float, float | None, float | None]]
    is_cut: bool = False

    def as_data(self) -> dict[str, Any]:
        """What a card takes as its excerpt."""
        excerpt = self.excerpt
        return {
            "view": [excerpt.start, excerpt.end, excerpt.low_hz, excerpt.high_hz],
            "speed": excerpt.speed,
            "boxes": self.boxes,
            "picture": _url("image/webp", excerpt.picture),
            "audio": _url("audio/mpeg", excerpt.audio),
        }


def _url(kind: str, content: bytes) -> str:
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
    return View(excerpt, [(event.start, event.end, event.low, event.high)], excerpt.end < end)


def moment(seconds: float) -> str:
    """As the player's axis spells it."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)) + f":{tenths / 10:04.1f}"
