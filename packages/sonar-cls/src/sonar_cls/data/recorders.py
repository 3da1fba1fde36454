"""When each recording began, and which recorder made it."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count, pairwise
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.groups import compile_group_by, match_in
from sonar_cls.data.filing import Filed, filed, grouped
from sonar_cls.wording import some

# AudioMoth's comment begins a file, and GUANO's fields begin or end it.
_SERIAL = re.compile(rb"(?:by AudioMoth |\nSerial: *)([\w-]+)")
_HEADER_BYTES = 2**12
# Names give times to the second and clocks drift, so one recorder's files can seem to overlap by this much.
_CLOCK_SECONDS, _CLOCK_SHARE = 2.0, 0.01
_COMPARED_SECONDS, _COMPARED_RATE, _COPY_CORRELATION = 20, 4000, 0.5


@dataclass(frozen=True)
class Origin:
    """The time of a recording's first sample, if that is known, and what made it."""

    clock: datetime | None
    recorder: str


def place(paths: Iterable[Path], time_pattern: str | None = None, group_by: str | None = None) -> dict[Path, Origin]:
    """Each recording's origin. A pattern that fits no name is refused.

    Unless `group_by` names the recorders, one's files overlap in time only where they hold the same audio.
    """
    clocks = {path: audiofeat.clock_time(path, time_pattern) for path in paths}
    names = [path.name for path in clocks]
    if time_pattern is not None and not any(clocks.values()):
        raise InputError(f"`time_pattern` {time_pattern} fits no file's name ({some(names)}).")
    if group_by is None:
        recorders = _recorders(filed({path: clock for path, clock in clocks.items() if clock}, time_pattern))
    else:
        pattern = compile_group_by(group_by)
        recorders = {path: match_in(pattern, path.name) or "" for path in clocks}
        if not any(recorders.values()):
            raise InputError(
                f"`group_by` {group_by} matches no file's name ({some(names)}). Folders are not part of it."
            )
    return {path: Origin(clock, recorders.get(path, "")) for path, clock in clocks.items()}


def sites_of(clocks: dict[Path, datetime]) -> dict[Path, str]:
    """As `place` has them, for a split, which leaks if it takes one site for two.

    So a site has all its cards and channels. And since annotated files are also sorted into folders by class or by
    annotator, folders are sites only if they were recording at the same time.
    """
    sites: dict[Path, str] = {}
    for family in grouped(filed(clocks, None), lambda each: each.prefix.casefold()):
        names = {each: [family[0].prefix] for each in family}
        if len({tuple(each.places) for each in family}) > 1:
            _tell_apart(names, _overlaps(family), lambda each: "/".join(each.places))
        sites |= {each.path: _joined(reversed(name)) for each, name in names.items()}
    return sites


def _recorders(files: Sequence[Filed]) -> dict[Path, str]:
    """Places and names tell recorders apart. Whatever else a path holds does so only where files clash."""
    recorders: dict[Path, str] = {}
    for family in grouped(files, lambda each: _name_of(each).casefold()):
        name, overlaps = _name_of(family[0]), _overlaps(family)
        serials = {each: _serial(each.path) if each in overlaps else "" for each in family}
        # At a named site, a second serial number may be the first one's replacement.
        is_by_serial = not name and len({*serials.values()} - {""}) > 1
        names = {each: [serials[each] if is_by_serial else name] for each in family}
        for clue in (
            lambda each: "/".join(each.cards),
            serials.__getitem__,
            lambda each: each.suffix,
            lambda each: each.numbered,
            lambda each: "/".join(each.dates),
        ):
            _tell_apart(names, overlaps, clue)
        lanes = dict.fromkeys(family, 1)
        for later, earlier in overlaps.items():
            taken = {lanes[each] for each in earlier if names[each] == names[later] and not _is_copy(each, later)}
            lanes[later] = next(lane for lane in count(1) if lane not in taken)
        recorders |= {each.path: _joined([*names[each], f"#{lanes[each]}" * (lanes[each] > 1)]) for each in family}
    return recorders


def _name_of(file: Filed) -> str:
    return _joined([*file.places, f"{file.prefix} {file.tag}".strip()])


def _joined(parts: Iterable[str]) -> str:
    return "/".join(filter(None, parts))


def _tell_apart(
    names: dict[Filed, list[str]], overlaps: dict[Filed, list[Filed]], clue: Callable[[Filed], str]
) -> None:
    """Adds the clue to a name wherever it differs between two files that one recorder cannot both have made."""
    telling = set[tuple[str, ...]]()
    for later, earlier in overlaps.items():
        for each in earlier:
            pair = {(*names[each], clue(each)), (*names[later], clue(later))}
            if names[each] == names[later] and len(pair) == 2 and not pair <= telling and not _is_copy(each, later):
                telling |= pair
    for each, name in names.items():
        name += [clue(each)] * ((*name, clue(each)) in telling)


def _overlaps(files: Sequence[Filed]) -> dict[Filed, list[Filed]]:
    """For each readable file, in order of time, the earlier ones that were still going on."""
    has_zones, seconds = all(each.clock.tzinfo for each in files), {}
    for each in files:
        with suppress(audiofeat.AudioError):
            seconds[each] = audiofeat.probe(each.path).seconds

    def shared(earlier: Filed, later: Filed) -> float:
        return seconds[earlier] - _seconds_between(earlier, later)

    def slack(shorter: float) -> float:
        return min(shorter / 2, max(_CLOCK_SECONDS, _CLOCK_SHARE * shorter))

    overlaps: dict[Filed, list[Filed]] = {}
    going_on: list[Filed] = []
    for later in sorted(seconds, key=lambda each: each.clock.timestamp()) if has_zones else seconds:
        going_on = [each for each in going_on if shared(each, later) > 0]
        overlaps[later] = [each for each in going_on if shared(each, later) > slack(min(seconds[each], seconds[later]))]
        going_on.append(later)
    return overlaps


def _seconds_between(earlier: Filed, later: Filed) -> float:
    first, second = earlier.clock, later.clock
    if not (first.tzinfo and second.tzinfo):
        first, second = first.replace(tzinfo=None), second.replace(tzinfo=None)
    return (second - first).total_seconds()


def _is_copy(earlier: Filed, later: Filed) -> bool:
    """Whether the two sound alike where they overlap, in any format, rate or gain. Silence is passed over."""
    offset, (one, other) = _seconds_between(earlier, later), (audiofeat.probe(each.path) for each in (earlier, later))
    rate, seconds = min(_COMPARED_RATE, one.sample_rate, other.sample_rate), min(one.seconds - offset, other.seconds)
    with suppress(audiofeat.AudioError):
        for start, end in pairwise(np.linspace(0, seconds, math.ceil(seconds / _COMPARED_SECONDS) + 1).tolist()):
            first = audiofeat.read_audio(earlier.path, rate, start=offset + start, end=offset + end)
            second = audiofeat.read_audio(later.path, rate, start=start, end=end)
            if first.any() or second.any():
                return _best_correlation(first, second) > _COPY_CORRELATION
        return True
    return False


def _best_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """At any shift, since the name of a piece that was cut out gives its time only to the second.

    Every frequency counts alike. Otherwise one loud hum or call would make copies of two recorders that heard it.
    """
    size = 2 ** (len(first) + len(second)).bit_length()
    # Faded, since an abrupt end is a click that both would share.
    one, other = (np.fft.rfft(each * np.minimum(1, 20 * np.hanning(len(each))), size) for each in (first, second))
    cross = one * other.conj()
    # At quarters of a sample.
    return 4 * float(np.fft.irfft(cross / np.maximum(np.abs(cross), 1e-30), 4 * size).max())


def _serial(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _HEADER_BYTES))
        if found := _SERIAL.search(head + file.read()):
            return found[1].decode()
    return ""
