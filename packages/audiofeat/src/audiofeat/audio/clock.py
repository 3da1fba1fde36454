"""When a recording began, from the name and the header that its recorder gave it."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from audiofeat.audio.containers.chunked import metadata
from audiofeat.audio.containers.layout import Bytes
from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError

logger = logging.getLogger(__name__)

# The year comes first and has four digits: no other order can be told from its rivals. Four bare digits after a date
# may be a counter, so a time without seconds needs a T or a separator of its own.
_YEAR_FIRST = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d)(?P<dash>[-_.]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)
    (?:(?P<iso>T)|[-_ .$]{0,3}|[ _]at[ _])
    (?P<hour>\d\d)(?P<colon>[-_.:h])?(?P<minute>\d\d)
    (?:(?(colon)[-_.:m])(?P<second>\d\d)(?P<fraction>\.\d{3,6})?|(?(colon)|(?(iso)|(?!))))(?!\d)
    (?:[ _]?(?P<half>[AP]M)(?![a-z]))?
    (?:[_ ]?\(?(?P<zone>(?:(?(iso)[+-]|\+)(?:0\d|1[0-4]):?(?:00|30|45)|-(?:0[1-9]|1[0-2]):?00|-0[239]:?30)(?!\d))
    |(?P<zulu>Z)(?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A year of two digits is known to come first only after a SoundTrap's serial number, and in a HARP's names.
_SOUNDTRAP = re.compile(r"(?:^[^.]*?(?P<serial>\d*)\.|(?<![^-_ .])(?P<number>\d{4,10})[-_])(?P<time>\d{12})(?!\d)")
_HARP = re.compile(r"(?<!\d)(\d{6})[-_](\d{6})(?:[-_.][a-z][a-z\d]*)*\.x\.\w+$", re.IGNORECASE)
# Not EST, IST and their like, each of which names several zones.
_UTC = re.compile(r"(?<![a-z])(?:UTC|GMT)(?![a-z])(?:([+-])(\d\d?)(?::?(00|30|45))?(?!\d))?", re.IGNORECASE)
_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \((UTC[^)]*)\)")
_GUANO = re.compile(r"^Timestamp:\s*(\S+[T ]\d\d:\S+)", re.MULTILINE)
_BWF_ORIGINATION = slice(320, 338)
_COMMENT_BYTES = 2**12
# A recorder may name the file a moment before or after it stamps the header.
_AGREEMENT = timedelta(seconds=2)
_DIRECTIVES = {
    **dict.fromkeys("ymdHIMS", r"\d\d"),
    **dict.fromkeys("bBaAp", "[a-z]+"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "Z": "(?:UTC|GMT)",
    "%": "%",
}


def clock_time(path: StrPath, pattern: str | None = None) -> datetime | None:
    """The time of the recording's first sample, or None. It has a zone only if the file states one.

    `-0500` after the time in a name is a zone, and not the time at which the file ends. `EST`, `IST` and their like
    each name several zones, so they give none. A date with no time gives None, as does `20210501_0001`, which may be a
    counter. A pattern needs a year and a day, and may have `%Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z %Z`.

    Args:
        path: A recording. If it cannot be opened, only its name is used.
        pattern: A `strftime` pattern such as "%d%m%y_%H%M", searched for within the name. Nothing else is then used.
    """
    path = Path(path)
    if pattern is not None:
        return _by_pattern(path.name, pattern)
    named, stamped = _from_name(path.name), _from_header(path)
    if named is None or stamped is None:
        return named or stamped
    # Some recorders name files in UTC and stamp them in local time.
    readings = [stamped, stamped.astimezone(named.tzinfo or UTC)] if stamped.tzinfo else [stamped]
    if any(abs(reading.replace(tzinfo=None) - named.replace(tzinfo=None)) <= _AGREEMENT for reading in readings):
        return stamped if stamped.tzinfo else named
    # Editors copy a header to every piece that they cut.
    logger.warning("%s: its header says %s, but the time in its name is used", path, stamped)
    return named


def _from_name(name: str) -> datetime | None:
    times = [time for match in _YEAR_FIRST.finditer(name) if (time := _year_first(match))]
    with suppress(ValueError):
        if not times and (digits := _short_year_first(name)):
            times = [datetime.strptime(digits, "%y%m%d%H%M%S")]
    # Two times are a start and an end only if they come in that order.
    if not times or times[0].replace(tzinfo=None) > times[-1].replace(tzinfo=None):
        return None
    return times[0] if times[0].tzinfo else times[0].replace(tzinfo=_zone_in(name))


def _short_year_first(name: str) -> str | None:
    if match := _HARP.search(name):
        return match[1] + match[2]
    if (match := _SOUNDTRAP.search(name)) is None:
        return None
    # 201103101525 could also be a time in 2011, to the minute.
    rival = _YEAR_FIRST.match(f"{match['time']}00")
    is_sure = len(match["serial"] or "") >= 4 or len(match["number"] or "") >= 8 or "sanctsound" in name.lower()
    return match["time"] if is_sure or not (rival and _year_first(rival)) else None


def _year_first(match: re.Match[str]) -> datetime | None:
    year, month, day, hour, minute = map(int, match.group("year", "month", "day", "hour", "minute"))
    if match["half"] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    microsecond = round(float(match["fraction"] or 0) * 1e6)
    zone = datetime.strptime(match["zone"], "%z").tzinfo if match["zone"] else UTC if match["zulu"] else None
    try:
        return datetime(year, month, day, hour, minute, int(match["second"] or 0), microsecond, zone)
    except ValueError:
        return None


def _zone_in(text: str) -> timezone | None:
    if (match := _UTC.search(text)) is None:
        return None
    sign, hours, minutes = match.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if sign == "-" else offset) if int(hours) <= 14 else None


def _from_header(path: Path) -> datetime | None:
    found: dict[bytes, str] = {}
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                data = Bytes(file, path.stat().st_size)
                # Not by chunk, so that the comment is also found in a FLAC copy.
                found[b"head"] = data.at(0, _COMMENT_BYTES).decode("latin-1")
                found |= {name: metadata(data, name).decode("latin-1") for name in (b"guan", b"bext")}
    with suppress(ValueError):
        if match := _AUDIOMOTH.search(found.get(b"head", "")):
            return datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y").replace(tzinfo=_zone_in(match[2]))
    with suppress(ValueError):
        if match := _GUANO.search(found.get(b"guan", "")):
            # Wildlife Acoustics writes an offset such as -4:00.
            return datetime.fromisoformat(re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", match[1].rstrip("\0")))
    # BWF allows any separators.
    match = _YEAR_FIRST.match(re.sub(r"\D", "", found.get(b"bext", "")[_BWF_ORIGINATION]))
    return _year_first(match) if match else None


def _by_pattern(name: str, pattern: str) -> datetime | None:
    pieces = re.findall("%.?|[^%]", pattern)
    used = [piece[1:] for piece in pieces if piece.startswith("%") and piece != "%%"]
    if wrong := [each for each in used if each not in _DIRECTIVES or used.count(each) > 1]:
        known = " ".join(f"%{each}" for each in sorted(_DIRECTIVES))
        raise AudioError(f"the time pattern {pattern!r} cannot have %{wrong[0]} there. It takes, once each: {known}")
    if not ({*used} & {*"Yy"} and ("j" in used or ("d" in used and {*used} & {*"mbB"}))):
        raise AudioError(f"the time pattern {pattern!r} needs a year, a month and a day, such as %Y%m%d_%H%M%S")
    expression = ""
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        part = _DIRECTIVES[piece[1]] if piece.startswith("%") else re.escape(piece)
        # A leading zero can be missing only where no other number touches this one.
        apart = not any(_DIRECTIVES.get(each[1:], "").startswith(r"\d") for each in (before, after))
        expression += r"\d\d?" if part == r"\d\d" and apart else part
    # Never from or to the middle of a number.
    edge = r"(?!(?<=\d)\d)"
    for match in re.finditer(f"(?={edge}({expression}){edge})", name, re.IGNORECASE):
        with suppress(ValueError):
            time = datetime.strptime(match[1], pattern)
            return time.replace(tzinfo=UTC) if "Z" in used and time.tzinfo is None else time
    return None
