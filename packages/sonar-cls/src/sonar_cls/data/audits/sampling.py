"""Plain facts of a sample of a corpus, few enough to read before every run."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import audiofeat

from sonar_cls.data.audits.levels import Levels, measure
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.splitting import Split

SAMPLED = 600
EXCERPT_SECONDS = 5.0
_LEAST_OF_A_CLASS = 12
_MOST_SAMPLED = 2400


@dataclass(frozen=True, slots=True)
class Facts:
    """Of one entry. `level_db` is that of its middle `EXCERPT_SECONDS`."""

    label: str
    group: str
    part: str | None
    sample_rate: int
    channels: int
    seconds: float
    level_db: float


def sample_facts(manifest: Manifest, split: Split, measured: Mapping[Entry, Levels]) -> list[Facts]:
    """Of the readable entries of a sample, which is all of a small corpus. What is in `measured` is not read again."""
    entries, parts, groups, facts = manifest.entries, split.parts, split.groups, []
    for index in _sample(manifest, parts, groups):
        entry = entries[index]
        try:
            info = audiofeat.probe(entry.path)
            seconds = min(entry.span[1], info.seconds) - entry.start
            if seconds > 1.01 * EXCERPT_SECONDS:
                start = entry.start + (seconds - EXCERPT_SECONDS) / 2
                entry = replace(entry, start=start, end=start + EXCERPT_SECONDS)
            level = (measured.get(entry) or measure(entry)).level_db
        except audiofeat.AudioError:
            continue  # Training and the audit name the file, together with every other unreadable one.
        facts.append(Facts(entry.label, groups[index], parts[index], info.sample_rate, info.channels, seconds, level))
    return facts


def _sample(manifest: Manifest, parts: tuple[str | None, ...], groups: tuple[str, ...]) -> list[int]:
    """Indices in order: as many of each class, a third of them in test, from as many groups as there are."""
    used = [index for index, part in enumerate(parts) if part]
    if len(used) <= SAMPLED:
        return used
    strata: dict[tuple[str, bool], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in sorted(used, key=lambda index: zlib.crc32(manifest.entries[index].title.encode())):
        strata[manifest.entries[index].label, parts[index] == "test"][groups[index]].append(index)
    of_a_class = max(SAMPLED // len(manifest.classes), _LEAST_OF_A_CLASS)
    classes = set(sorted(manifest.classes, key=lambda label: zlib.crc32(label.encode()))[: _MOST_SAMPLED // of_a_class])
    chosen: list[int] = []
    for (label, is_test), by_group in strata.items():
        if label in classes:
            in_turn = (
                index
                for index in chain.from_iterable(zip_longest(*islice(by_group.values(), of_a_class)))
                if index is not None
            )
            chosen += islice(in_turn, of_a_class // 3 if is_test else of_a_class - of_a_class // 3)
    return sorted(chosen)
