"""Writing files so that a kill or a full disk never leaves half of one."""

import itertools
import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_TEMPORARY = re.compile(r"\.[0-9a-f]{8}\.partial(\.[^.]*)?")
# Each is told of a file before it is written (False), or after a library has written it (True).
WATCHERS: list[Callable[[Path, bool], None]] = []


def is_temporary(path: Path) -> bool:
    """Whether this is what `replacing` leaves when it is killed."""
    return _TEMPORARY.fullmatch(path.name) is not None


def record_written(*paths: str | Path) -> None:
    """Counts files that a library wrote among those of the run that is being made. `replacing` needs no such call."""
    for watcher in list(WATCHERS):
        for path in paths:
            watcher(Path(path), True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, renamed to it when the block ends without an error."""
    for watcher in list(WATCHERS):
        watcher(path, False)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield temporary
        _rename(temporary, path)
    except OSError as error:
        # A failed write() names no file, and a failed open() names the temporary one.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):  # On a read-only disk even a file that is not there cannot be removed.
            temporary.unlink()


def _rename(temporary: Path, path: Path) -> None:
    """Windows refuses to replace a file that is open, in Excel for one. The work is then kept under another name."""
    try:
        temporary.replace(path)
    except PermissionError as error:
        names = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
        kept = temporary.rename(next(name for name in names if not name.exists()))
        reason = f"cannot be replaced; is it open in another program? The new one is {kept}"
        raise PermissionError(error.errno, reason) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
