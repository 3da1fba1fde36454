"""Reading the stored rows of a list of clips."""

import logging
import mmap
import os
import weakref
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError, unreadable
from audiofeat.store.locks import Hold
from audiofeat.store.packs import Record

logger = logging.getLogger(__name__)

_MEND_OR_SKIP = "Mend or remove them, or leave them out with skip_unreadable."
# Rows are mapped about this many bytes at a time and unmapped once copied, so neither memory nor address space grows.
_WINDOW_BYTES = 2**25


class CacheEntry:
    """The rows of one request, in the order of its clips. It pickles without them, and keeps pruning out while alive.

    Attributes:
        key: Changes with the recipe, the clips, their order and their files.
        skipped: Why each clip that has no rows could not be used, by its position.
        notes: What reading said of a clip's file, by its position.
    """

    def __init__(self, key: str, recipe: dict[str, Any], clips: Sequence[tuple[Path, Record]]) -> None:
        self.key = key
        self.recipe = recipe
        records = [record for _, record in clips]
        self.skipped = {index: record.failure for index, record in enumerate(records) if record.failure}
        self.notes = {index: tuple(record.notes) for index, record in enumerate(records) if record.notes}
        self._columns = {
            "clip": np.repeat(np.arange(len(clips), dtype=np.int64), [len(record.starts) for record in records]),
            "start": np.array([start for record in records for start in record.starts], np.float64),
        }
        numbers: dict[Path, int] = {}
        runs = [(numbers.setdefault(pack, len(numbers)), *run) for pack, record in clips for run in record.runs]
        packs, offsets, sizes, counts = np.array(runs, np.int64).reshape(-1, 4).T
        self._packs = list(numbers)
        self._pack_of, self._sizes = packs.repeat(counts), sizes.repeat(counts)
        place_in_run = np.arange(len(self)) - (counts.cumsum() - counts).repeat(counts)
        self._offsets = offsets.repeat(counts) + 4 * self._sizes * place_in_run
        self._open()

    def _open(self) -> None:
        self._holds = [Hold(folder) for folder in {pack.parent for pack in self._packs}]
        self._descriptors: list[int] = []
        for pack in self._packs:
            try:
                self._descriptors.append(os.open(pack, os.O_RDONLY))
            except OSError as error:
                raise AudioError(f"{pack}: {error.strerror}. Ask the store for these clips again.") from error
            weakref.finalize(self, os.close, self._descriptors[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_holds", "_descriptors")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __len__(self) -> int:
        return len(self._sizes)

    def report_skipped(self, skip_unreadable: bool, advice: str = _MEND_OR_SKIP) -> None:
        """One error for all the clips that could not be used or, if they may be skipped, a warning for each."""
        if self.skipped and not skip_unreadable:
            raise unreadable(self.skipped.values(), advice)
        for reason in dict.fromkeys(self.skipped.values()):
            logger.warning("Skipped %s", reason)

    def column(self, name: str) -> NDArray[Any]:
        """The "clip" or "start" of every row."""
        return self._columns[name].copy()

    def values(self, row: int) -> NDArray[np.float32]:
        """A copy of one row's array, flat."""
        return self._mapped(self._pack_of[row], int(self._offsets[row]), int(self._sizes[row])).copy()

    def take(self, rows: ArrayLike | slice) -> NDArray[np.float32]:
        """(n, size): a copy of n rows of one size, given as indices, a mask or a slice."""
        if not isinstance(rows, slice):
            rows = np.ravel(rows) if np.size(rows) else slice(0)
        packs, offsets, sizes = self._pack_of[rows], self._offsets[rows], self._sizes[rows]
        size = int(sizes[0] if len(sizes) else self._sizes.max(initial=0))
        if (sizes != size).any():
            raise AudioError(f"rows of {sizes.min():,} and {sizes.max():,} values cannot be taken together")
        taken = np.empty((len(sizes), size), np.float32)
        if not taken.size:
            return taken
        order = np.lexsort((offsets, packs))
        breaks = np.diff(packs[order]) | np.diff(offsets[order] // _WINDOW_BYTES)
        for window in np.split(order, np.flatnonzero(breaks) + 1):
            first = int(offsets[window[0]])
            places = ((offsets[window] - first) // 4).tolist()
            mapped = self._mapped(packs[window[0]], first, places[-1] + size)
            for target, place in zip(window.tolist(), places, strict=True):
                taken[target] = mapped[place : place + size]
        return taken

    def adjacent_rows(self) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        """All rows in order and uncopied: the values of each run that is unbroken on disk, and its rows' sizes."""
        ends = self._offsets + 4 * self._sizes
        mapped = [
            self._mapped(pack, 0, int(ends[self._pack_of == pack].max()) // 4) for pack in range(len(self._packs))
        ]
        breaks = np.flatnonzero((self._offsets[1:] != ends[:-1]) | (np.diff(self._pack_of) != 0)) + 1
        for first, last in pairwise([0, *breaks, len(self)] if len(self) else []):
            yield mapped[self._pack_of[first]][self._offsets[first] // 4 : ends[last - 1] // 4], self._sizes[first:last]

    def _mapped(self, pack: int, offset: int, size: int) -> NDArray[np.float32]:
        if not size:
            return np.empty(0, np.float32)
        lead = offset % mmap.ALLOCATIONGRANULARITY
        try:
            pages = mmap.mmap(self._descriptors[pack], lead + 4 * size, access=mmap.ACCESS_READ, offset=offset - lead)
        except ValueError as error:
            raise AudioError(f"{self._packs[pack]} was cut short while in use. Run the job again.") from error
        return np.frombuffer(pages, "<f4", size, lead)


class Stored:
    """Rows from the store, in the order of their clips. Pickles without its data.

    Attributes:
        paths: Each clip's file, skipped ones too.
        clip_index: (rows,) the position of each row's clip in the list that was given.
        start_seconds: (rows,) where each row starts in its file.
        skipped: Why each clip that has no rows could not be used, by its position.
        notes: What reading said of a clip's file, such as that it is cut short, by the clip's position.
        key: Changes with the files and the settings.
    """

    def __init__(self, entry: CacheEntry, paths: Sequence[StrPath]) -> None:
        self._entry = entry
        self.paths: list[str] = [os.fspath(path) for path in paths]
        self.key: str = entry.key
        self.skipped: dict[int, str] = dict(entry.skipped)
        self.notes: dict[int, tuple[str, ...]] = dict(entry.notes)
        self.clip_index: NDArray[np.int64] = entry.column("clip")
        self.start_seconds: NDArray[np.float64] = entry.column("start")

    def __len__(self) -> int:
        return len(self._entry)
