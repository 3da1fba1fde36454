"""Counts, lists and times as they read in a one-line message or a table."""

from collections.abc import Iterable
from datetime import datetime, timedelta


def counted(count: int, noun: str) -> str:
    """As in "1 vessel" and "2 classes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def duration(hours: float) -> str:
    if hours < 1 / 60:
        return f"{3600 * hours:.2g} s"
    return f"{hours:,.1f} h" if hours >= 1 else f"{60 * hours:.1f} min"


def time_after(clock: datetime | None, seconds: float) -> str | None:
    """The clock time so many seconds into a recording, if the time of its start is known."""
    return (clock + timedelta(seconds=seconds)).isoformat(timespec="milliseconds") if clock else None


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = [name if name.isprintable() else repr(name) for name in names]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more
