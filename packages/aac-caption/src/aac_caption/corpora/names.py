"""Telling which clip a file name means."""

from collections import Counter
from collections.abc import Sequence

from audiofeat import is_audio
from petl_methods.experiment.files import FileNames

from aac_caption.corpora.manifest import CaptionedClip


def stem(name: str) -> str:
    """`name` without its audio extension."""
    return name.rpartition(".")[0] if is_audio(name) else name


class ClipNames:
    """Finds clips by their names and aliases. A name that could mean two clips means neither."""

    def __init__(self, clips: Sequence[CaptionedClip]) -> None:
        uses = Counter(clip.name for clip in clips)
        self._exact = {clip.name: index for index, clip in enumerate(clips) if uses[clip.name] == 1}
        named = ((name, index) for index, clip in enumerate(clips) for name in (clip.name, *clip.aliases))
        self._names = FileNames(named, is_audio)

    def index(self, name: str) -> int | None:
        """The position of the clip that `name` means. A clip's own name wins over another's alias."""
        matches = [self._exact[name]] if name in self._exact else self._names.matches(name)
        return matches[0] if len(matches) == 1 else None


def some(names: Sequence[str], shown: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(repr(name[:100]) for name in names[:shown]) + more
