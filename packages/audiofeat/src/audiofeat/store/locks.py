"""How processes share a folder: a hold keeps pruning out, and a claim says who is making which clips.

Both are locks that the system drops when their process dies.
"""

import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from audiofeat.store.packs import new_name

if sys.platform != "win32":
    import fcntl

HOLD_FILE = "in-use.lock"


class Hold:
    """While this object lives, `alone` refuses the folder. Reading a store that allows no lock goes on without one."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        path = folder / HOLD_FILE
        while True:
            try:
                if create:
                    folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o666)
            except OSError:
                return
            weakref.finalize(self, os.close, descriptor)
            if sys.platform != "win32":
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
            # Otherwise the folder was pruned away while this waited.
            if os.fstat(descriptor).st_nlink:
                return


@contextmanager
def alone(folder: Path) -> Iterator[bool]:
    """Whether no job holds the folder. If so, none gets a hold before the block ends."""
    path = folder / HOLD_FILE
    if sys.platform == "win32":
        # Windows has no shared lock, but removes no file that is open.
        try:
            path.unlink(missing_ok=True)
        except PermissionError:
            yield False
        else:
            yield True
    else:
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield os.fstat(file.fileno()).st_nlink > 0


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), mode=0o664)


def claiming(folder: Path) -> FileLock:
    """The brief turn in which a process reads the others' claims and makes its own."""
    return _lock(folder / "claims")


@contextmanager
def claim(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """Claim these clips and packs, and every new pack whose name begins with the one that this yields."""
    path = folder / f"{new_name()}.claim"
    try:
        with _lock(path):
            path.write_text("\n".join([path.stem, *names]), encoding="utf-8")
            yield path.stem
    finally:
        _drop(path)


def live_claims(folder: Path) -> dict[Path, set[str]]:
    claims = {}
    for path in list(folder.glob("*.claim")):
        if not has_ended(path, 0):
            with suppress(FileNotFoundError):
                claims[path] = set(path.read_text(encoding="utf-8").split())
    return claims


def has_ended(claim_path: Path, wait_seconds: float) -> bool:
    try:
        with _lock(claim_path).acquire(timeout=wait_seconds):
            pass
    except Timeout:
        return False
    _drop(claim_path)
    return True


def _drop(claim_path: Path) -> None:
    for path in (claim_path, claim_path.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
