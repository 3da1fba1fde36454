"""The one error that bad input raises."""

from collections.abc import Iterable


class AudioError(ValueError):
    """Audio, settings or weights that cannot be used. The message is one line: what, where, and what to do."""


def unreadable(reasons: Iterable[str], advice: str) -> AudioError:
    """One error for every file that failed, so that they can all be mended in one go."""
    distinct = list(dict.fromkeys(reasons))
    count = "1 file" if len(distinct) == 1 else f"{len(distinct)} files"
    return AudioError(f"{count} cannot be used: {'; '.join(distinct)}. {advice}")
