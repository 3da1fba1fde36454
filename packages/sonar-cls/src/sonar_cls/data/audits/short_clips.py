"""What makes up a segment when a clip is shorter than one: padding, or its surroundings in the file."""

import math
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import audiofeat

from sonar_cls.data.audits.sampling import Facts
from sonar_cls.data.corpora.duplicates import entries_by_file
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.wording import counted, some

_UNEVEN_PADDING = 0.05
_STANDARD_ERRORS = 3.5
_SLACK_SECONDS = 1e-3


def padding_warnings(facts: Sequence[Facts], segment_seconds: float) -> list[str]:
    """For classes whose segments are padded with zeros to different extents."""
    of_group = defaultdict(list)
    for each in facts:
        of_group[each.label, each.group].append(max(1 - each.file_seconds / segment_seconds, 0.0))
    shares = defaultdict(list)
    for (label, _), values in of_group.items():
        shares[label].append(statistics.fmean(values))
    if len(shares) < 2:
        return []
    means = {label: statistics.fmean(values) for label, values in shares.items()}
    least, most = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
    squares = sum((share - means[label]) ** 2 for label, values in shares.items() for share in values)
    variance = squares / max(len(of_group) - len(shares), 1)
    error = math.sqrt(variance * (1 / len(shares[least]) + 1 / len(shares[most])))
    # The extremes of many classes lie further apart by luck.
    needed = (_STANDARD_ERRORS + math.log10(len(shares) / 2)) * error
    if means[most] - means[least] < max(_UNEVEN_PADDING, needed):
        return []
    return [
        f"Files shorter than a segment ({segment_seconds:g} s) are padded with zeros, which make up {means[most]:.0%} "
        f'of a segment of class "{some([most])}" and {means[least]:.0%} of one of "{some([least])}". A model can learn '
        "the padding, and then fail on continuous audio. Train with --fill repeat, or a shorter --segment_seconds."
    ]


def surroundings_warnings(manifest: Manifest, split: Split | None, segment_seconds: float) -> list[str]:
    """For short stretches whose segment, centred on them, takes in a stretch of another class or part."""
    entries = manifest.entries
    kinds: dict[str, Sequence[Hashable]] = {"class": [entry.label for entry in entries]}
    if split:
        kinds["part"] = split.parts
    reaching: dict[str, list[int]] = defaultdict(list)
    for indices in entries_by_file(manifest).values():
        if len(indices) > 1 and (windows := _windows(manifest, indices, segment_seconds)):
            for name, kind_of in kinds.items():
                reaching[name] += _reaching(manifest, indices, windows, kind_of)
    endings = {
        "class": "of another class ({}), which then has the wrong label",
        "part": "in another part of the split ({}), so scores may be optimistic",
    }
    return [
        f"A stretch shorter than a segment ({segment_seconds:g} s) takes its surroundings from the file. For "
        f"{counted(len(found), 'row')}, those reach into a stretch "
        f"{endings[name].format(some((entries[index].title for index in found), 2))}. Shorten --segment_seconds."
        for name, found in reaching.items()
        if found
    ]


def _windows(manifest: Manifest, indices: list[int], seconds: float) -> dict[int, tuple[float, float]]:
    """The start and end of the segment of each short stretch of one file."""
    try:
        length = audiofeat.probe(manifest.entries[indices[0]].path).seconds
    except audiofeat.AudioError:
        return {}  # Training and the audit name the file, together with every other unreadable one.
    spans = {index: (manifest.entries[index].start, min(manifest.entries[index].span[1], length)) for index in indices}
    return {
        index: (first := max(min((start + end - seconds) / 2, length - seconds), 0.0), first + seconds)
        for index, (start, end) in spans.items()
        if 0 < end - start < seconds - _SLACK_SECONDS
    }


def _reaching(
    manifest: Manifest, indices: list[int], windows: dict[int, tuple[float, float]], kinds: Sequence[Hashable]
) -> Iterator[int]:
    stretches = sorted((manifest.entries[index].span, index) for index in indices if kinds[index] is not None)
    # Up to each stretch, the two kinds that end latest: one of them is not the kind that asks.
    latest: list[dict[Hashable, float]] = [{}]
    for (_, end), index in stretches:
        ends = latest[-1] | {kinds[index]: max(end, latest[-1].get(kinds[index], 0.0))}
        latest.append(dict(sorted(ends.items(), key=lambda item: -item[1])[:2]))
    for index, (start, end) in windows.items():
        before = latest[bisect_left(stretches, end - _SLACK_SECONDS, key=lambda stretch: stretch[0][0])]
        ends_of_others = (last for kind, last in before.items() if kind != kinds[index])
        if kinds[index] is not None and max(ends_of_others, default=0.0) > start + _SLACK_SECONDS:
            yield index
