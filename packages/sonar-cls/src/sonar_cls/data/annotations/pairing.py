"""Which recording a table, or a name inside one, is about."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder, FileNames

from sonar_cls.wording import some

_RAVEN_ENDING = re.compile(r"\.Table\.?\d+(?=\.|$)", re.IGNORECASE)
# Never a number, which may be a part of the recording's name.
_ENDING = re.compile(r"(?:\.[^\W\d][^.]*|[ _-]+(?:labels?|annotations?|selections?|events|table))$", re.IGNORECASE)


class Pairing:
    """Finds recordings among some files, by names that may have been written on another machine."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._names = FileNames(((file.as_posix(), file) for file in files), audiofeat.is_audio)

    def named_after(self, table: Path) -> Path | None:
        """The recording whose name a table has, as in `dawn.Table.1.selections.txt` or `dawn_labels.txt`."""
        name = _RAVEN_ENDING.sub("", table.name)
        while (shorter := _ENDING.sub("", name)) not in (name, ""):
            name = shorter
            if found := self._names.matches(name):
                return self._nearest(table, name, found)
        return None

    def named_in(self, table: Path, typed: Collection[str]) -> dict[str, Path]:
        """The recording of each name that has one. A path's leading folders may be another machine's."""
        claims: dict[Path, list[tuple[str, int, bool]]] = defaultdict(list)
        for name in typed:
            # DCASE's tables name themselves.
            steps = re.split(r"[\\/]+", re.sub(r"\.(?:csv|txt)$", "", name, flags=re.IGNORECASE))
            for dropped in range(len(steps)):
                if found := self._names.matches("/".join(steps[dropped:])):
                    claims[self._nearest(table, name, found)].append((name, len(steps) - dropped, not dropped))
                    break
        paired: dict[str, Path] = {}
        for file, names in claims.items():
            # Of day1/a.wav and day2/a.wav, only the one that shares more folders with this file means it.
            most = max(shared for _, shared, _ in names)
            moved = [name for name, shared, is_whole in names if shared == most and not is_whole]
            if len({name.replace("\\", "/").casefold() for name in moved}) > 1:
                raise InputError(
                    f"{table}: {some(moved)} could each be {file}. Give its path as it is on this machine."
                )
            paired |= {name: file for name, shared, is_whole in names if is_whole or shared == most}
        return paired

    def is_part_of(self, table: Path, typed: Collection[str]) -> bool:
        """Whether these files, or copies of them, lie among those that a table names: a day with no events, say."""
        finder = FileFinder()
        found = (finder.find(table.parent, name) for name in typed)
        folders = {Path(path).parent for path, exists in found if exists}
        names = {file.stem for folder in folders for file in folder.iterdir() if audiofeat.is_audio(file)}
        return bool(folders) and all(file.stem in names or file.is_relative_to(table.parent) for file in self._files)

    @staticmethod
    def _nearest(table: Path, name: str, found: Sequence[Path]) -> Path:
        """The one beside the table, or else under the most folders that are named as the table's are."""
        if len(found) == 1:
            return found[0]
        beside = Path(os.path.normpath(table.parent / name.replace("\\", "/"))).parent
        nearness = {file: (file.parent == beside, len({*file.parent.parts} & {*table.parent.parts})) for file in found}
        best = [file for file in found if nearness[file] == max(nearness.values())]
        if len(best) > 1:
            raise InputError(
                f"{table}: {name!r} could be {some(map(str, best))}. Add its folder and suffix, or keep one of them."
            )
        return best[0]
