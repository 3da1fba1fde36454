"""The ways in which people name cuts after their source, each as a pattern for `group_by`."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0[1-9]|1[0-2])"
# Each is a plain pattern to show, and a strict one that most names must hold too.
_DATES = (
    (r"\d{4}[-_.]\d\d[-_.]\d\d", rf"(?<!\d)(?:19|20)\d\d[-_.]{_MONTH}[-_.]{_DAY}"),
    (r"\d\d[-_.]\d\d[-_.]\d{4}", rf"(?<!\d){_DAY}[-_.]{_DAY}[-_.](?:19|20)\d\d(?!\d)"),
    (r"(?<!\d)((?:19|20)\d{6})(?:\d{4}|\d{6})?(?!\d)", rf"(?<!\d)(?:19|20)\d\d{_MONTH}{_DAY}"),
    (r"(?<!\d)(\d{6})[-_T]?\d{6}(?!\d)", rf"(?<!\d)\d\d{_MONTH}{_DAY}[-_T]?[0-2]\d[0-5]\d[0-5]\d(?!\d)"),
)
_SEPARATORS = "_- "
_LONGEST_COUNTER = 4
_MOST = 0.8


def date_patterns(names: Sequence[str]) -> list[str]:
    return [shown for shown, strict in _DATES if sum(bool(re.search(strict, n)) for n in names) > len(names) / 2]


def stem_patterns(names: Sequence[str]) -> Iterator[str]:
    """For files' names with their suffixes. Of patterns that group alike, the plainest comes first."""
    for sep in _SEPARATORS:
        if 2 * sum(sep in name for name in names) >= len(names):
            yield f"^(.+){sep}"
            yield f"^([^{sep}]+){sep}"
            yield f"^([^{sep}]+{sep}[^{sep}]+){sep}"
            yield f"^(.+){sep}[^{sep}]+{sep}"
    yield r"^(.+)\.\d+\.\w+$"
    yield r"^(.*\D)\d+\.\w+$"
    yield r"^(.*\d)[A-Za-z]\.\w+$"
    stems = sorted({name.rpartition(".")[0] for name in names})
    if width := _counter_width(stems):
        yield rf"^(.+).{{{width}}}\.\w+$"
    head = min(map(len, stems)) - 1
    if head > 0 and max(map(len, stems)) > head + 1 and _restart_unpadded(stems, head):
        yield f"^.{{{head}}}"


def without_class_patterns(names: Sequence[str]) -> Iterator[str]:
    """For `<class>_<recording>_<n>`, where one recording may hold several classes."""
    for sep in _SEPARATORS:
        if 2 * sum(name.count(sep) > 1 for name in names) >= len(names):
            yield f"^[^{sep}]+{sep}(.+){sep}"
            yield f"([^{sep}]+){sep}[^{sep}]+$"


def _counter_width(stems: Sequence[str]) -> int | None:
    """How many last characters count the cuts of a tape, in names such as 6102500A that nothing divides.

    Serial numbers share their first digits too. But they use every last digit alike, where a counter starts again.
    """
    for width in range(1, _LONGEST_COUNTER + 1):
        if _restart(tails := _tails(stems, width), width):
            while width < _LONGEST_COUNTER and (_is_padding(stems, width + 1) or _carries(tails, width)):
                tails = _tails(stems, width := width + 1)
            return width
    return None


def _tails(stems: Sequence[str], width: int) -> dict[str, list[str]]:
    tails = defaultdict(list)
    for stem in stems:
        if len(stem) > width and stem[-width:].isalnum() and stem[-width] in "0123456789":
            tails[stem[:-width]].append(stem[-width:])
    return tails


def _restart(tails: dict[str, list[str]], width: int) -> bool:
    shared = [each for each in tails.values() if len(each) > 1]
    if len(shared) < 4:
        return False
    runs = sum(min(each) <= "1".zfill(width) and max(each) < "9" * width for each in shared)
    leading = [int(tail[0]) for each in shared for tail in each]
    # Digits that are used alike have a mean of 4.5 and a deviation of 2.9.
    return runs >= _MOST * len(tails) or statistics.fmean(leading) < min(3, 4.5 - 4 * 2.9 / len(leading) ** 0.5)


def _is_padding(stems: Sequence[str], width: int) -> bool:
    return sum(len(stem) > width and stem[-width] == "0" for stem in stems) >= 0.6 * len(stems)


def _carries(tails: dict[str, list[str]], width: int) -> bool:
    """Whether a counter that starts from 1 runs over into the character before."""
    full, from_zero = (sum(digit * width in each for each in tails.values()) for digit in "90")
    return full > 0 and 0 < from_zero < _MOST * len(tails)


def _restart_unpadded(stems: Sequence[str], head: int) -> bool:
    tails = defaultdict(set)
    for stem in stems:
        tails[stem[:head]].add(stem[head:])
    if not all(re.fullmatch(r"0|[1-9]\d*", tail) for each in tails.values() for tail in each):
        return False
    return len(tails) >= 4 and sum({"1", "2"} <= each for each in tails.values()) >= _MOST * len(tails)
