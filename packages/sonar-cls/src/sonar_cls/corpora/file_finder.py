"""Finding the file that a cell means, when the table was typed on another system."""

import os
from collections import defaultdict
from pathlib import Path

from sonar_cls.corpora.manifest import portable


class FileFinder:
    """Forgives backslashes, and the letter case, Unicode form and outer spaces of names where one file fits."""

    def __init__(self) -> None:
        self._children: dict[Path, dict[str, list[str]]] = {}

    def find(self, base: Path, cell: str) -> tuple[str, bool]:
        """The absolute path of a cell that is absolute or starts from `base`, and whether that file exists."""
        # os.path, because pathlib keeps "..", and raises on a name that is too long or a "~" that is no user.
        typed = os.path.normpath(os.path.join(base, os.path.expanduser(cell.replace("\\", "/"))))  # noqa: PTH111, PTH118
        if os.path.isfile(typed):  # noqa: PTH113
            return typed, True
        stripped = Path(os.path.normpath(base / cell.strip().replace("\\", "/")))
        found = Path(stripped.anchor)
        for step in stripped.parts[1:]:
            fits = self._listing(found).get(_folded(step), [])
            if step not in fits and len(fits) > 1:
                return str(stripped), False
            found /= fits[0] if len(fits) == 1 else step
        return (str(found), True) if os.path.isfile(found) else (str(stripped), False)  # noqa: PTH113

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._children:
            self._children[folder] = defaultdict(list)
            _, folders, files = next(os.walk(folder), ("", [], []))
            for name in folders + files:
                self._children[folder][_folded(name)].append(name)
        return self._children[folder]


def _folded(name: str) -> str:
    return portable(name).strip().casefold()
