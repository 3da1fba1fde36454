"""When each recording of a survey began, and which recorder made it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora.groups import compile_group_by, match_in
from sonar_cls.wording import some

_CHANNEL = re.compile(r"(?<![a-z])ch(?:annel)?[ _-]?\d+", re.IGNORECASE)
_FEWEST_COUNTED = 3


@dataclass(frozen=True)
class Origin:
    """The time of a recording's first sample, if that is known, and what made it."""

    clock: datetime | None
    recorder: str


def place(paths: Iterable[Path], time_pattern: str | None = None, group_by: str | None = None) -> dict[Path, Origin]:
    """Each recording's origin. A pattern that fits no name is refused."""
    clocks = {path: audiofeat.clock_time(path, time_pattern) for path in paths}
    names = [path.name for path in clocks]
    if time_pattern is not None and not any(clocks.values()):
        raise InputError(f"`time_pattern` {time_pattern} fits no file's name ({some(names)}).")
    if group_by is None:
        recorders = _by_place(clocks, time_pattern)
    else:
        pattern = compile_group_by(group_by)
        recorders = {path: match_in(pattern, path.name) or "" for path in clocks}
        if not any(recorders.values()):
            raise InputError(
                f"`group_by` {group_by} matches no file's name ({some(names)}). Folders are not part of it."
            )
    return {path: Origin(clock, recorders.get(path, "")) for path, clock in clocks.items()}


def _by_place(clocks: dict[Path, datetime | None], time_pattern: str | None) -> dict[Path, str]:
    folders = [path.absolute().parent.parts for path in clocks]
    shared = len([*takewhile(lambda steps: len({*steps}) == 1, zip(*folders, strict=False))])
    families, recorders = defaultdict(list), {}
    for (path, clock), parts in zip(clocks.items(), folders, strict=True):
        if clock:
            steps = tuple(step for step in parts[shared:] if not _is_date(step, clock))
            prefix = _prefix(path, clock, time_pattern)
            families[steps, re.sub(r"\d", "", prefix).strip(" _-.")].append((path, prefix))
    for (steps, letters), members in families.items():
        distinct = min(len({prefix for _, prefix in members}), len({clocks[path] for path, _ in members}))
        is_counter = _FEWEST_COUNTED <= len(members) == distinct
        for path, prefix in members:
            recorders[path] = "/".join(filter(None, [*steps, letters if is_counter else prefix]))
    return recorders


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
