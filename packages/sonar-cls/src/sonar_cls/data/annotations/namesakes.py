"""Which recording of a table another table means, told from their paths alone. The audio may be elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileNames

from sonar_cls.wording import some


def stem_of(path: str) -> str:
    """A recording's name, the same on any system and in any audio format."""
    name = "".join(FileNames.folded_steps(path)[-1:])
    return name.rpartition(".")[0] if audiofeat.is_audio(name) else name


def shared_steps(paths: Sequence[Sequence[str]]) -> int:
    """How many of their first steps are the same in all."""
    return len([*takewhile(lambda level: len({*level}) == 1, zip(*paths, strict=False))])


class Namesakes:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self._exact = paths, {path: place for place, path in enumerate(paths)}
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        self.find = cache(self._find)

    def _find(self, path: str | None) -> tuple[int | None, bool]:
        """The place of the namesake that shares most folders with it, and whether a folder of theirs differs."""
        if not path:
            return 0 if len(self._paths) == 1 else None, False
        if path in self._exact:
            return self._exact[path], False
        for place, each in enumerate(() if self._by_stem else self._paths):
            self._by_stem[stem_of(each)].append(place)
        fits, folders = {}, FileNames.folded_steps(path)[-2::-1]
        for place in self._by_stem.get(stem_of(path), ()):
            own = FileNames.folded_steps(self._paths[place])[-2::-1]
            shared = shared_steps([own, folders])
            fits[place] = shared, shared == min(len(own), len(folders))
        best = [place for place, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and fits[best[0]][1]:
            raise InputError(f"{path} could be {some(self._paths[place] for place in best)}. Add its folder.")
        return (best[0], not fits[best[0]][1]) if len(best) == 1 else (None, False)
