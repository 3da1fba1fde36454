"""Telling which file a name means, when it was typed by hand or on another system."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
_Steps = tuple[str, ...]
# As in "a.wav.wav", which a converter leaves.
_MOST_SUFFIXES = 3
# How a table in UTF-8 spells a byte of a name that is not.
_ESCAPED_BYTE = re.compile(r"\\(?:x|udc)([89a-f][0-9a-f])")


class FileNames(Generic[T]):
    """Finds what a typed name means among known ones.

    The exact name wins. Then the one that shares most folders with it, where either may lack leading folders; and among
    those, the one that needs least forgiving: backslashes, then the suffix, then letter case, Unicode form and spaces.

    Args:
        named: Each known name, with what it stands for. Aliases stand for the same thing.
        has_suffix: Whether a file name's suffix may be left out or differ, such as `audiofeat.is_audio`.
        key: A corpus's own rule for which names are the same. It gets a path with "/" and no suffix.
    """

    def __init__(
        self,
        named: Iterable[tuple[str, T]],
        has_suffix: Callable[[str], bool] | None = None,
        key: Callable[[str], str] | None = None,
    ) -> None:
        self._exact: dict[str, dict[T, None]] = defaultdict(dict)
        for name, meaning in named:
            self._exact[name][meaning] = None
        self._is_suffix = cache(lambda suffix: has_suffix is not None and has_suffix(f"name.{suffix.lower()}"))
        self._key = key or str
        self._rules = (_steps, self._without_suffix, self._loosely)
        self._indexes: dict[int, tuple[dict[_Steps, dict[T, None]], ...]] = {}

    def matches(self, typed: str) -> list[T]:
        """What the name could mean. More than one means that it is ambiguous, which the caller should say."""
        if typed in self._exact:
            return list(self._exact[typed])
        spellings = [rule(typed) for rule in self._rules]
        for dropped in range(max(map(len, spellings))):
            for rule, steps in enumerate(spellings):
                whole, endings = self._index(rule)
                # Two paths that end alike, each under folders of its own, are different files.
                if found := whole.get(steps[dropped:]) or (not dropped and endings.get(steps)):
                    return list(found)
        return []

    @staticmethod
    def folded_steps(path: str) -> _Steps:
        """The folders and name in a path, the same however another system or a table spelt it."""
        return tuple(map(_folded, _steps(path)))

    def _index(self, rule: int) -> tuple[dict[_Steps, dict[T, None]], ...]:
        """Made when first needed, since most tables spell every name exactly."""
        if rule not in self._indexes:
            whole, endings = self._indexes[rule] = defaultdict(dict), defaultdict(dict)
            for name, meanings in self._exact.items():
                steps = self._rules[rule](name)
                whole[steps] |= meanings
                for dropped in range(1, len(steps)):
                    endings[steps[dropped:]] |= meanings
        return self._indexes[rule]

    def _stem(self, name: str) -> str:
        stem, _, suffix = name.rpartition(".")
        return stem if stem and self._is_suffix(suffix) else name

    def _without_suffix(self, name: str) -> _Steps:
        return _steps(self._stem(unicodedata.normalize("NFC", name)))

    def _loosely(self, name: str) -> _Steps:
        name = "/".join(" ".join(step.split()) for step in _steps(name))
        for _ in range(_MOST_SUFFIXES):
            name = self._stem(name)
        return self.folded_steps(self._key(name))


class FileFinder:
    """Finds a typed path on disk. Backslashes, letter case, Unicode form and spaces may differ, where one file fits."""

    def __init__(self) -> None:
        self._children: dict[Path, dict[str, list[str]]] = {}

    def find(self, base: Path, typed: str) -> tuple[str, bool]:
        """The absolute form of a path that is absolute or starts from `base`, and whether that file exists."""
        if path := self.exactly(base, typed):
            return path, True
        stripped = Path(os.path.normpath(base / typed.strip().replace("\\", "/")))
        found = Path(stripped.anchor)
        for step in stripped.parts[1:]:
            fits = self._listing(found).get(_folded(step), [])
            if step not in fits and len(fits) > 1:
                return str(stripped), False
            found /= fits[0] if len(fits) == 1 else step
        return (str(found), True) if os.path.isfile(found) else (str(stripped), False)  # noqa: PTH113

    @staticmethod
    def exactly(base: Path, typed: str) -> str | None:
        """The file that a path spells. A backslash may be a part of a name, an escaped byte's, or a separator."""
        unescaped = _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), typed)
        for reading in dict.fromkeys([typed, unescaped, typed.replace("\\", "/")]):
            # os.path, because pathlib keeps "..", and raises on a name that is too long or a "~" that is no user.
            path = os.path.normpath(os.path.join(base, os.path.expanduser(reading)))  # noqa: PTH111, PTH118
            if os.path.isfile(path):  # noqa: PTH113
                return path
        return None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._children:
            self._children[folder] = defaultdict(list)
            _, folders, files = next(os.walk(folder), ("", [], []))
            for name in folders + files:
                self._children[folder][_folded(name)].append(name)
        return self._children[folder]


def _steps(name: str) -> _Steps:
    # Bytes are escaped and not unescaped, since in C:\data\x86 the backslash is a separator.
    spelt = name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    spelt = _ESCAPED_BYTE.sub(r"/x\1", spelt)
    return tuple(step for step in spelt.replace("\\", "/").split("/") if step not in ("", ".")) or ("",)


def _folded(step: str) -> str:
    # macOS hands back accents decomposed.
    return " ".join(unicodedata.normalize("NFKC", step).casefold().split())
