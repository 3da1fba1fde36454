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
_HOLD_ATTEMPTS = 5


class Hold:
    """While this object lives, `alone` refuses the folder. Reading a store that allows no lock goes on without one."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        path = folder / HOLD_FILE
        with suppress(OSError):
            for _ in range(_HOLD_ATTEMPTS):
                if create:
                    folder.mkdir(parents=True, exist_ok=True)
                # The folder may be pruned away at any step, and then this starts again.
                with suppress(FileNotFoundError):
                    descriptor = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o666)
                    weakref.finalize(self, os.close, descriptor)
                    if sys.platform != "win32":
                        fcntl.flock(descriptor, fcntl.LOCK_SH)
                    if os.path.samestat(os.fstat(descriptor), path.stat()):
                        return


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    """Keeps new holds waiting until the block ends. Raises `BlockingIOError` if a job holds the folder."""
    path = folder / HOLD_FILE
    if sys.platform == "win32":
        # Windows has no shared lock, but removes no file that is open.
        try:
            path.unlink(missing_ok=True)
        except PermissionError as error:
            raise BlockingIOError from error
        yield
    else:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise BlockingIOError
            yield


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
