"""Telling which clip a file name means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from aac_caption.corpora.manifest import CaptionedClip

_EXTENSION = r"\.(?:wav|wave|flac|ogg|oga|opus|mp3|m4a|aif|aiff|au|caf|w64)"
_LAST_EXTENSION = re.compile(rf"{_EXTENSION}$", re.IGNORECASE)
_ALL_EXTENSIONS = re.compile(rf"(?:{_EXTENSION}){{1,3}}$")


def stem(name: str) -> str:
    """`name` without its audio extension."""
    # macOS hands back accents decomposed.
    return _LAST_EXTENSION.sub("", unicodedata.normalize("NFC", name))


def _loose(name: str) -> str:
    return _ALL_EXTENSIONS.sub("", unicodedata.normalize("NFKC", name).strip().casefold())


class _Spelling:
    """Clips by their names as one rule spells them, whole and without their leading folders."""

    def __init__(self, clips: Sequence[CaptionedClip], spell: Callable[[str], str]) -> None:
        self._spell = spell
        self._whole: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._tails: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for index, clip in enumerate(clips):
            for name in (clip.name, *clip.aliases):
                whole, *tails = self._paths(name)
                self._whole[whole].add(index)
                for tail in tails:
                    self._tails[tail].add(index)

    def _paths(self, name: str) -> list[tuple[str, ...]]:
        *folders, file = name.replace("\\", "/").split("/")
        parts = (*(folder for folder in folders if folder != "."), self._spell(file))
        return [parts[start:] for start in range(len(parts))]

    def matches(self, name: str) -> set[int]:
        paths = self._paths(name)
        return next((self._whole[path] for path in paths if path in self._whole), self._tails.get(paths[0], set()))


class ClipNames:
    """Finds clips by name.

    The exact name wins. Failing that, leading folders and the audio extension may differ, and then letter case
    and surrounding spaces. A name that could mean two clips means neither.
    """

    _RULES = (str, stem, _loose)

    def __init__(self, clips: Sequence[CaptionedClip]) -> None:
        self._clips = clips
        self._exact = {clip.name: index for index, clip in enumerate(clips)}
        self._spellings: dict[Callable[[str], str], _Spelling] = {}

    def index(self, name: str) -> int | None:
        """The position of the clip that `name` means."""
        if name in self._exact:
            return self._exact[name]
        for rule in self._RULES:
            if rule not in self._spellings:
                self._spellings[rule] = _Spelling(self._clips, rule)
            if matches := self._spellings[rule].matches(name):
                return min(matches) if len(matches) == 1 else None
        return None


def some(names: Sequence[str], shown: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(repr(name[:100]) for name in names[:shown]) + more
