"""Audio that a corpus holds twice: files with the same bytes, and stretches of one file that overlap."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sonar_cls.data.corpora.manifest import Manifest

# Past most headers, so that clips of one length differ here and need not be read whole.
_HEAD_BYTES = 8192


def identical_files(manifest: "Manifest") -> list[list[int]]:
    """For each set of byte-identical files, the indices of their entries. Empty and unreadable files are in none."""
    entries_of = entries_by_file(manifest)
    sets = [list(entries_of)]
    for trait in (_size, _head_hash, _whole_hash):
        sets = [alike for paths in sets for alike in _alike(paths, trait)]
    return sorted(sorted(index for path in paths for index in entries_of[path]) for paths in sets)


def overlapping_stretches(manifest: "Manifest", kinds: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of indices of entries that share samples of one file and differ in kind (one kind for each entry).

    An entry is paired with one earlier entry of each kind, so the cost grows with the number of kinds.
    """
    pairs = []
    spans = [entry.span for entry in manifest.entries]
    for indices in entries_by_file(manifest).values():
        last_to_end: dict[Hashable, int] = {}
        for index in sorted(indices, key=spans.__getitem__):
            start, end = spans[index]
            last_to_end = {kind: earlier for kind, earlier in last_to_end.items() if spans[earlier][1] > start}
            pairs += [(earlier, index) for kind, earlier in last_to_end.items() if kind != kinds[index]]
            if end >= spans[last_to_end.get(kinds[index], index)][1]:
                last_to_end[kinds[index]] = index
    return pairs


def chained_stretches(manifest: "Manifest") -> list[tuple[int, int]]:
    """Enough pairs of indices of overlapping entries to connect all that overlap: at most one for each entry."""
    pairs = []
    spans = [entry.span for entry in manifest.entries]
    for indices in entries_by_file(manifest).values():
        last_to_end, *rest = sorted(indices, key=spans.__getitem__)
        for index in rest:
            if spans[last_to_end][1] > spans[index][0]:
                pairs.append((last_to_end, index))
            if spans[index][1] > spans[last_to_end][1]:
                last_to_end = index
    return pairs


def entries_by_file(manifest: "Manifest") -> dict[str, list[int]]:
    entries_of = defaultdict(list)
    for index, entry in enumerate(manifest.entries):
        entries_of[entry.path].append(index)
    return entries_of


def _alike(paths: Iterable[str], trait: Callable[[str], Hashable]) -> list[list[str]]:
    by_trait = defaultdict(list)
    for path in paths:
        try:
            by_trait[trait(path)].append(path)
        except OSError:
            continue  # Training and the audit name the file, together with every other unreadable one.
    return [alike for value, alike in by_trait.items() if value and len(alike) > 1]


def _size(path: str) -> int:
    return os.stat(path).st_size  # noqa: PTH116 (a Path for each of 175,000 clips costs more than the call)


def _head_hash(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return hashlib.sha256(file.read(_HEAD_BYTES)).digest()


def _whole_hash(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").digest()
