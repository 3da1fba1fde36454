"""Counts and lists as they read in a one-line message."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """As in "1 vessel" and "2 classes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def duration(hours: float) -> str:
    if hours < 1 / 60:
        return f"{3600 * hours:.2g} s"
    return f"{hours:,.1f} h" if hours >= 1 else f"{60 * hours:.1f} min"


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = [name if name.isprintable() else repr(name) for name in names]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more
