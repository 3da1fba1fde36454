"""What the folders and names of recordings say of their recorders, judged over the whole set."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_GAP = r"[-_. ]"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)"
)
_TIME = r"(?:[-_. T$]{0,3}|[ _]at[ _])\d\d(?:[-_.:h]?\d\d)(?:[-_.:m]?\d\d)?"
_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"""(?<!\d)(?:{_YEAR}(?:[01]\d[0-3]\d|{_GAP}\d\d?{_GAP}\d\d?)(?:{_TIME})?
    |\d\d?{_GAP}\d\d?{_GAP}{_YEAR}|{_YEAR}-[01]\d|\d\d?{_GAP}?{_MONTH}{_GAP}?{_YEAR})(?!\d)
    |^(?:\d+{_GAP}?)?{_MONTH}(?:{_GAP}?\d+)*$""",
    re.VERBOSE | re.IGNORECASE,
)
_CLOCK_FIELDS = ("%Y", "%m", "%d", "%j", "%Y%m", "%m%d", "%d%m", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y")
# Nothing but its name tells a site's second card from a second site that began when the first had ended.
_CARD = (
    r"(?:(?:micro|sd|memory)[-_ ]?)*"
    r"(?:card|sd|dis[ck]|drive|deploy(?:ment)?|download|visit|batch|round|part|session|data|night|day|week)"
)
_STORAGE = r"(?:audio|wav|flac|mp3|raw|recording|file|original|copy|backup|train|val(?:idation)?|test)s?"
_CARDS = re.compile(
    rf"^(?:(?:{_CARD}|{_STORAGE}){_GAP}?)+$|(?<![a-z]){_CARD}(?:{_GAP}?\d+|{_GAP}[a-z])(?![a-z\d])|^{_CARD}[a-z]$",
    re.IGNORECASE,
)
_PLACE = re.compile(rf"(?:site|station|st|plot|point|location|unit|recorder){_GAP}?$", re.IGNORECASE)
_CHANNEL = re.compile(rf"(?<![a-z])ch(?:annel)?{_GAP}?\d+", re.IGNORECASE)
# The time, as early AudioMoths named their files.
_HEXADECIMAL = re.compile(r"[0-9A-F]{8}")
_FEWEST_IN_A_ROW, _FEWEST_ALL_DIFFERENT = 3, 6


@dataclass(eq=False)
class Filed:
    """A recording, with its path taken apart.

    Attributes:
        places: The folders that name a place.
        cards: Those that name a card, a visit or the like.
        dates: Those that name a time.
        prefix: What stands before the time in its name, less any counter.
        suffix: What stands after it, less any counter.
        tag: Its channel, and its suffix if all names have one that others share.
        numbered: Prefix and suffix with their counters.
    """

    path: Path
    clock: datetime
    places: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    prefix: str = ""
    suffix: str = ""
    tag: str = ""
    numbered: str = ""


def filed(clocks: dict[Path, datetime], time_pattern: str | None) -> list[Filed]:
    """In order of time. The folders that all of them are in say nothing."""
    files = sorted(map(Filed, clocks, clocks.values()), key=lambda each: (each.clock.replace(tzinfo=None), each.path))
    _read_folders(files)
    for at_one_place in grouped(files, lambda each: "/".join(each.places).casefold()):
        _read_names(at_one_place, time_pattern)
    return files


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _read_folders(files: Sequence[Filed]) -> None:
    steps = {each: each.path.absolute().parent.parts for each in files}
    shared = len([*takewhile(lambda level: len({*level}) == 1, zip(*steps.values(), strict=False))])
    for depth in range(shared, max(map(len, steps.values()), default=0)):
        deep_enough = (each for each in files if depth < len(steps[each]))
        for siblings in grouped(deep_enough, lambda each: "/".join(each.places).casefold()):
            _read_level({each: steps[each][depth] for each in siblings})


def _read_level(folders: dict[Filed, str]) -> None:
    """Of folders that lie side by side, or would if it were not for dates and cards above them."""
    timed = set[Filed]()
    for alike in grouped(folders, lambda each: re.sub(r"\d\d?", "0", folders[each])):
        # A lone 06 beside "north" is a site, even in June.
        names = {folders[each] for each in alike}
        is_lone = len(names) == 1 < len({*folders.values()}) and len(min(names)) <= 2
        timed.update(alike if not is_lone and _follow_the_clock({each: folders[each] for each in alike}) else ())
    for together in grouped(folders, folders.__getitem__):
        name = folders[together[0]]
        own = {f"{each.clock:{form}}" for each in together for form in ("%Y", "%B", "%b", "%y%m%d")}
        undated = re.sub(rf"(?:{_GAP}(?:{'|'.join(own)}))+$", "", _DATE.sub("", name), flags=re.IGNORECASE)
        undated = "" if together[0] in timed else _trimmed(undated)
        place = _trimmed(_CARDS.sub("", undated))
        for each in together:
            each.places += [place] * bool(place)
            each.cards += _CARDS.findall(undated)
            each.dates += [name] * (undated != name)


def _follow_the_clock(folders: dict[Filed, str]) -> bool:
    """Whether one part of the date gives every file's folder. A night's folder holds the next morning too."""
    numbers = {each: re.sub(_GAP, "", name) for each, name in folders.items()}
    forms = (*_CLOCK_FIELDS, "%H") if all(each.dates for each in folders) else _CLOCK_FIELDS
    return all(map(str.isdecimal, numbers.values())) and any(
        all(int(f"{each.clock - timedelta(hours=hours):{form}}") == int(number) for each, number in numbers.items())
        for form in forms
        for hours in (0, 12)
    )


def _read_names(files: Sequence[Filed], time_pattern: str | None) -> None:
    for each in files:
        before, after = _around_the_time(each, time_pattern)
        each.tag = " ".join(_CHANNEL.findall(after))
        each.prefix, each.suffix = (_trimmed(_DATE.sub("", part)) for part in (before, _CHANNEL.sub("", after)))
        each.numbered = f"{each.prefix} {each.suffix}".strip()
    for each, prefix in _uncounted({each: each.prefix for each in files}).items():
        each.prefix = prefix
    for family in grouped(files, lambda each: each.prefix.casefold()):
        suffixes = _uncounted({each: each.suffix for each in family})
        names = {*suffixes.values()}
        are_names = 1 < len(names) <= len(family) / 2 and all(re.search(r"[^\W\d_]", name) for name in names)
        for each, suffix in suffixes.items():
            each.suffix, each.tag = suffix, f"{suffix * are_names} {each.tag}".strip()


def _around_the_time(file: Filed, time_pattern: str | None) -> tuple[str, str]:
    """A name with no time in it is all suffix."""
    stem = file.path.stem
    written = rf"(?<!\d){file.clock:(?:%Y|%y)[-_.]?%m[-_.]?%d}{_TIME}"
    found = re.search(
        re.escape(file.clock.strftime(time_pattern)) if time_pattern else written, file.path.name, re.IGNORECASE
    )
    if found:
        return stem[: found.start()], stem[found.end() :]
    return "", "" if _HEXADECIMAL.fullmatch(stem) else stem


def _uncounted(texts: dict[Filed, str]) -> dict[Filed, str]:
    """Less each number that counts files and not recorders."""
    # Text, number, text and so on.
    pieces = {each: re.split(r"(\d+)", text) for each, text in texts.items()}
    for at in range(1, max(map(len, pieces.values())), 2):
        long_enough = (each for each in texts if at < len(pieces[each]))
        for alike in grouped(long_enough, lambda each: (*pieces[each][:at], *pieces[each][at + 1 :: 2])):  # noqa: B023
            numbers = dict.fromkeys((each.clock, pieces[each][at]) for each in alike)
            if not _PLACE.search(pieces[alike[0]][at - 1]) and _is_counter(list(numbers)):
                for each in alike:
                    pieces[each][at] = ""
    return {each: _trimmed("".join(own)) for each, own in pieces.items()}


def _is_counter(numbers: Sequence[tuple[datetime, str]]) -> bool:
    """From each file's time and number, in order. One that starts again, with each card or night, goes as 0001 does."""
    values, times = [int(number) for _, number in numbers], {time for time, _ in numbers}
    is_padded = min(values) <= 1 and all(len(number) >= 4 for _, number in numbers)
    steps = [after == before + 1 or (is_padded and after <= 1 < before) for before, after in pairwise(values)]
    if len(times) < len(values):
        return False
    if len({*values}) == len(values):
        return len(values) >= _FEWEST_ALL_DIFFERENT or (all(steps) and len(values) >= _FEWEST_IN_A_ROW - is_padded)
    return all(steps) and len({*values}) >= _FEWEST_IN_A_ROW


def _trimmed(text: str) -> str:
    return re.sub(rf"({_GAP})\1+", r"\1", text).strip("-_. ")
