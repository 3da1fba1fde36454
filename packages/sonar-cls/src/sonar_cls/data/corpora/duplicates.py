"""Audio that a corpus holds twice: files with the same samples, and stretches of one file that overlap."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

import audiofeat

from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Manifest

# Runs store these digests, so the sizes never change. A file of more frames is known by some stretches of it.
_WHOLE_FRAMES, _STRETCHES, _STRETCH_FRAMES = 2**22, 16, 2**16


def content_digest(path: str | os.PathLike[str], *, whole: bool = False) -> str | None:
    """The same for the same samples, whatever the file's name, tags or lossless format. None if it cannot be read."""
    try:
        return _digest(os.fspath(path), whole, version_of(path))
    except (OSError, audiofeat.AudioError):
        return None  # Training and the audit name the file, together with every other unreadable one.


def version_of(path: str | os.PathLike[str]) -> Hashable:
    """Changes when the file does."""
    status = os.stat(path)  # noqa: PTH116 (a Path for each of 175,000 clips costs more than the call)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(MAX_ENTRIES)
def _digest(path: str, whole: bool, version: Hashable) -> str:
    info, clips = audiofeat.probe(path), [audiofeat.Clip(path)]
    if info.frames > _WHOLE_FRAMES and not whole:
        firsts = (index * (info.frames - _STRETCH_FRAMES) // (_STRETCHES - 1) for index in range(_STRETCHES))
        clips = [
            audiofeat.Clip(path, at / info.sample_rate, (at + _STRETCH_FRAMES) / info.sample_rate) for at in firsts
        ]
    digest = hashlib.sha256(f"{info.sample_rate} {info.channels} {info.frames}".encode())
    for clip in clips:
        for block in audiofeat.stream_channels(clip):
            digest.update((block + 0.0).astype("<f4").tobytes())  # Adding zero makes -0.0 into 0.0.
    return digest.hexdigest()[:20]


def identical_files(manifest: Manifest) -> list[list[int]]:
    """For each set of files with the same samples, the indices of their entries."""
    entries_of = entries_by_file(manifest)
    sets = [same for alike in _alike(entries_of, whole=False) for same in _alike(alike, whole=True)]
    return sorted(sorted(index for path in paths for index in entries_of[path]) for paths in sets)


def _alike(paths: Iterable[str], whole: bool) -> list[list[str]]:
    by_digest = defaultdict(list)
    for path in paths:
        by_digest[content_digest(path, whole=whole)].append(path)
    return [alike for digest, alike in by_digest.items() if digest and len(alike) > 1]


def contradictions(manifest: Manifest) -> list[list[int]]:
    """The indices of each set of entries that are the same audio under different labels."""
    entries, found = manifest.entries, []
    for indices in identical_files(manifest):
        by_span = defaultdict(list)
        for index in indices:
            if entries[index].is_reviewed:
                by_span[entries[index].span].append(index)
        found += [same for same in by_span.values() if len({frozenset(entries[i].labels) for i in same}) > 1]
    return found


def overlapping_stretches(manifest: Manifest, kinds: Sequence[Hashable]) -> list[tuple[int, int]]:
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


def chained_stretches(manifest: Manifest) -> list[tuple[int, int]]:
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


def entries_by_file(manifest: Manifest) -> dict[str, list[int]]:
    entries_of = defaultdict(list)
    for index, entry in enumerate(manifest.entries):
        entries_of[entry.path].append(index)
    return entries_of
