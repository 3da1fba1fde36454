"""Which recording a table, or a name inside one, is about. Recorders at different sites give files the same names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import FileFinder, FileNames

from sonar_cls.wording import some

Steps = tuple[str, ...]
folded_steps = FileNames.folded_steps

_RAVEN_ENDING = re.compile(r"\.Table\.?\d+(?=\.|$)", re.IGNORECASE)
# Never a number, which may be a part of the recording's name.
_ENDING = re.compile(r"(?:\.[^\W\d][^.]*|[ _-]+(?:labels?|annotations?|selections?|events|table))$", re.IGNORECASE)
# These say what a folder holds, and not where it was recorded.
_CONTENTS = re.compile(
    r"(?:audio|wav|flac|sound|recording|file|clip|data|raw|table|annotation|label|selection|mark|event|call|raven"
    r"|audacity|csv|txt|review|decision|detection|result)s?|annotated|reviewed|home|users|mnt|media|volumes"
)
_SAMPLE_BYTES = 2**16


class Pairing:
    """Finds recordings among some files, by names that may have been written on another machine.

    A folder in a table's path, or in a path that it lists, is a place if a folder of the recordings has its name, or
    that of a folder beside it. Marks from a place never go on a recording that lies outside that place.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._steps = {file: folded_steps(str(file.absolute())) for file in files}
        self._files = {os.path.normpath(file.absolute()): file for file in files}
        self._namesakes: dict[tuple[str, str], set[Path]] = defaultdict(set)
        for file, (*folders, name) in self._steps.items():
            for place in ("", *map(_place, folders)):
                self._namesakes[_stem(name), place].add(file)
        self._places = {place for _, place in self._namesakes} - {""}
        self._levels_of_places: set[object] = set()

    def learn_places(self, tables: Iterable[tuple[Path, Collection[str]]]) -> None:
        """From tables with the names in them: beside `north`, `south` is a place even if none of its audio is here."""
        for table, names in tables:
            claims = (claim for name in names or [""] for claim in _whereabouts(table, name))
            self._levels_of_places |= {level for level, place, tells in claims if tells and place in self._places}

    def has_namesake(self, typed: str) -> bool:
        return (_stem(folded_steps(typed)[-1]), "") in self._namesakes

    def name_in(self, table: Path) -> str | None:
        """The recording's name that a table has, as in `dawn.Table.1.selections.txt` or `dawn_labels.txt`."""
        name = _RAVEN_ENDING.sub("", table.name)
        while (shorter := _ENDING.sub("", name)) not in (name, ""):
            name = shorter
            if self.has_namesake(name):
                return name
        return None

    def named_after(self, table: Path) -> Path | None:
        name = self.name_in(table)
        return self._find(table, name, "") if name else None

    def named_in(self, table: Path, names: Collection[str]) -> dict[str, Path]:
        """The recording of each name that has one. A path's leading folders may be another machine's."""
        claims: dict[Path, dict[str, Steps]] = defaultdict(dict)
        for name in names:
            # DCASE's tables name themselves.
            typed = re.sub(r"\.(?:csv|txt)$", "", name, flags=re.IGNORECASE)
            if file := self._find(table, typed, name):
                claims[file][name] = folded_steps(typed)[:-1]
        paired: dict[str, Path] = {}
        for file, folders in claims.items():
            # Of day1/a.wav and day2/a.wav, only the one that shares more folders with this file means it.
            shared = {name: _shared(steps, self._steps[file][:-1]) for name, steps in folders.items()}
            whole = [name for name in folders if shared[name] == len(folders[name])]
            moved = [name for name in folders if shared[name] == max(shared.values()) and name not in whole]
            if len({folders[name] for name in moved}) > 1:
                raise InputError(
                    f"{table}: {some(moved)} could each be {file}. Give its path as it is on this machine."
                )
            paired |= dict.fromkeys([*whole, *moved], file)
        return paired

    def _find(self, table: Path, typed: str, listed: str) -> Path | None:
        """`listed` is the name as the table holds it; empty if it is only in the table's own name."""
        there = on_disk(table, typed)
        if there and str(there) in self._files:
            return self._files[str(there)]
        *folders, name = folded_steps(typed)
        above = _folders_of(table.absolute().parent)
        places = {
            place
            for level, place, _ in _whereabouts(table, listed)
            if place in self._places or level in self._levels_of_places
        }
        sets = sorted((self._namesakes.get((_stem(name), place), set()) for place in ("", *places)), key=len)
        found = [file for file in sets[0].intersection(*sets[1:]) if not (there and _is_another(there, file))]

        def nearness(file: Path) -> tuple[object, ...]:
            *own, own_name = self._steps[file]
            is_as_typed = (own_name == name, file.name == typed.replace("\\", "/").rpartition("/")[2])
            return _shared(folders, own), tuple(own) == above, len({*own} & {*above}), *is_as_typed

        ranks = {file: nearness(file) for file in found}
        nearest = max(ranks.values(), default=None)
        if len(best := sorted(file for file in found if ranks[file] == nearest)) > 1:
            raise InputError(
                f"{table}: {typed!r} could be {some(map(str, best))}. Add its folder and suffix, or keep one of them."
            )
        return best[0] if best else None


def on_disk(table: Path, typed: str) -> Path | None:
    """The recording that a path in a table leads to. One with folders may start above the table, or where we work."""
    beside = table.absolute().parent
    bases = (beside, beside.parent, Path.cwd()) if re.search(r"[\\/]", typed) else (beside,)
    found = (FileFinder.exactly(base, typed) for base in bases) if audiofeat.is_audio(typed) else ()
    return next((Path(path) for path in found if path), None)


def _whereabouts(table: Path, listed: str) -> Iterator[tuple[object, str, bool]]:
    """Each name that may say where a recording was made: the table's folders, then the listed ones or its own name.

    With it come its level, which the names beside it share, and whether its being a place makes those places too.
    """
    above, typed = _folders_of(table.absolute().parent), folded_steps(listed)[:-1]
    outer = [*map(_place, above)]
    yield from ((above[:depth], place, place not in outer[:depth]) for depth, place in enumerate(outer) if place)
    # The tables of one folder share a machine's absolute paths. Each has relative ones of its own.
    scope = table if typed and not re.match(r"(?:\w:)?[\\/]", listed) else table.parent
    inner = typed or folded_steps(table.name.partition(".")[0]) * bool(listed)
    for depth, place in enumerate(map(_place, inner)):
        if place:
            yield (scope, bool(typed), inner[:depth]), place, place not in outer


@lru_cache(1024)
def _folders_of(folder: Path) -> Steps:
    return folded_steps(str(folder))


@lru_cache(1024)
def _place(folder: str) -> str:
    """The same for "Site 01" and "site1_tables". Empty for a name that says only what the folder holds."""
    words = re.findall(r"[^\W\d_]+|\d+", folder)
    return " ".join(word.lstrip("0") or "0" for word in words if not _CONTENTS.fullmatch(word))


def _stem(name: str) -> str:
    """Converters leave names such as a.wav.flac."""
    return _stem(name.rpartition(".")[0]) if audiofeat.is_audio(name) else name


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many last folders two paths have in common."""
    return len([*takewhile(lambda pair: pair[0] == pair[1], zip(one[::-1], other[::-1], strict=False))])


def _is_another(one: Path, other: Path) -> bool:
    """Whether namesakes are two recordings, and not one that was copied, converted or resampled."""
    try:
        if one.suffix.lower() != other.suffix.lower() or _middle(one) == _middle(other):
            return False
        return audiofeat.probe(one).sample_rate == audiofeat.probe(other).sample_rate
    except (OSError, audiofeat.AudioError):
        return True


def _middle(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return file.read(_SAMPLE_BYTES)
