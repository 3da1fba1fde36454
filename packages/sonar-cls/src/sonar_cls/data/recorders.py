"""When each recording of a survey began, and which recorder made it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora.groups import compile_group_by, match_in
from sonar_cls.results.findings import Findings
from sonar_cls.wording import some

_CHANNEL = re.compile(r"(?<![a-z])ch(?:annel)?[ _-]?\d+", re.IGNORECASE)
_FEWEST_COUNTED = 3


def place(recordings: Sequence[Findings], time_pattern: str | None, group_by: str | None) -> None:
    """Fills in each one's `clock` and `recorder`. A pattern that fits no name is refused."""
    names = [each.path.name for each in recordings]
    for each in recordings:
        each.clock = audiofeat.clock_time(each.path, time_pattern)
    if time_pattern is not None and not any(each.clock for each in recordings):
        raise InputError(f"`time_pattern` {time_pattern} fits no file's name ({some(names)}).")
    if group_by is None:
        _name_by_place(recordings, time_pattern)
        return
    pattern = compile_group_by(group_by)
    for each in recordings:
        each.recorder = match_in(pattern, each.path.name) or ""
    if not any(each.recorder for each in recordings):
        raise InputError(f"`group_by` {group_by} matches no file's name ({some(names)}). Folders are not part of it.")


def _name_by_place(recordings: Sequence[Findings], time_pattern: str | None) -> None:
    """By the folders that differ and are not dates, and by what stands before the time in the name."""
    folders = [each.path.absolute().parent.parts for each in recordings]
    shared = len([*takewhile(lambda steps: len({*steps}) == 1, zip(*folders, strict=False))])
    families = defaultdict(list)
    for each, parts in zip(recordings, folders, strict=True):
        if each.clock:
            steps = tuple(step for step in parts[shared:] if not _is_date(step, each.clock))
            prefix = _prefix(each.path, each.clock, time_pattern)
            families[steps, re.sub(r"\d", "", prefix).strip(" _-.")].append((each, prefix))
    for (steps, letters), members in families.items():
        # A number that differs in every file, as the time does, counts files and not recorders.
        distinct = min(len({prefix for _, prefix in members}), len({each.clock for each, _ in members}))
        is_counter = _FEWEST_COUNTED <= len(members) == distinct
        for each, prefix in members:
            each.recorder = "/".join(filter(None, [*steps, letters if is_counter else prefix]))


def _is_date(folder: str, clock: datetime) -> bool:
    """Whether it is named for a day, or for this recording's year or month."""
    digits = re.sub(r"[-_. T]", "", folder)
    own = (f"{clock:%Y}", f"{clock:%m}", f"{clock:%d}", f"{clock:%Y%m}", f"{clock:%y%m%d}", f"{clock:%d%m%Y}")
    return digits in own or bool(re.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d\d*", digits) and digits[:4] == own[0])


def _prefix(path: Path, clock: datetime, time_pattern: str | None) -> str:
    """With a channel's number, if that follows the time. A name with no time in it says nothing of the recorder."""
    written = re.escape(clock.strftime(time_pattern)) if time_pattern else rf"{clock:(?:%Y|%y)[-_.]?%m[-_.]?%d}"
    if not (found := re.search(written, path.name, re.IGNORECASE)):
        return ""
    channel = _CHANNEL.findall(path.stem[found.end() :])
    return " ".join([path.name[: found.start()].strip(" _-."), *channel]).strip()
