"""One path or several, as users give them."""

from collections.abc import Sequence
from pathlib import Path

Paths = str | Path | Sequence[str | Path]


def paths_of(given: Paths) -> list[Path]:
    return [Path(each) for each in ([given] if isinstance(given, str | Path) else given)]


def one_or_several(paths: Sequence[Path]) -> str | list[str]:
    """As a config holds them."""
    return str(paths[0]) if len(paths) == 1 else list(map(str, paths))


def absolute(given: Paths) -> str | list[str]:
    """So that the run can be used from any folder."""
    return one_or_several([path.expanduser().resolve() for path in paths_of(given)])
