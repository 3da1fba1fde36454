"""Holding a job's outputs: two jobs never share one, and none is replaced unasked or while it is an input."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from petl_methods.atomic import record_written, replacing, write_json, write_text
from petl_methods.errors import InputError
from petl_methods.experiment.files import migrations
from petl_methods.experiment.files.written import Written

__all__ = ["claim", "record_written", "replacing", "require_writable", "write_json", "write_text"]

logger = logging.getLogger(__name__)


@contextmanager
def claim(
    *outputs: str | Path | None,
    overwrite: bool | None = None,
    inputs: Iterable[str | Path | None] = (),
    setting: str = "out",
    wait: bool = False,
) -> Iterator[None]:
    """Holds files for the block that computes and writes them, or refuses at once.

    Args:
        outputs: Every file that the job will write. None, for one that was not asked for, is skipped.
        overwrite: Whether those that exist may be replaced. None if the job has no such setting.
        inputs: What the job reads, which even `overwrite` does not replace.
        setting: The name of the setting that chose the outputs, for messages.
        wait: Wait for another job that holds them, and go on when it has ended.
    """
    paths = [Path(output) for output in outputs if output is not None]
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112
            raise InputError(f"{path} is a folder. Give `{setting}` the name of a file.")
        require_writable(path.parent, setting)
    with ExitStack() as held:
        for path in dict.fromkeys(paths):
            refusal = f"another job is writing {path}. Choose another `{setting}`."
            held.enter_context(_held(path, None if wait else refusal))
        require_replaceable(paths, overwrite, inputs, setting)
        yield


def require_replaceable(
    paths: Iterable[Path],
    overwrite: bool | None,
    inputs: Iterable[str | Path | None] = (),
    setting: str = "out",
) -> None:
    # os.path, since pathlib raises on a name that is too long.
    existing = [path for path in paths if os.path.lexists(path)]
    read = set(map(_inode, filter(None, inputs))) - {None} if existing else set()
    for path in existing:
        if _inode(path) in read:
            raise InputError(f"{path} is one of this job's inputs, and would be lost. Choose another `{setting}`.")
        if not (path.is_file() or (path.is_symlink() and not path.exists())):
            raise InputError(f"{path} is in the way, and is not a file. Choose another `{setting}`.")
    if existing and not overwrite:
        advice = "" if overwrite is None else ", or pass `overwrite`"
        raise InputError(f"{existing[0]} exists. Choose another `{setting}`{advice}.")


def require_writable(folder: Path, setting: str = "out") -> None:
    """Refuses, before any slow work, a folder that can be neither written to nor made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Give another place with `{setting}`.")


def _inode(path: str | Path) -> tuple[int, int] | None:
    """The same for every spelling of a file, and every link to it."""
    with suppress(OSError, ValueError, RuntimeError):
        status = Path(path).expanduser().stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def _held(path: Path, refusal: str | None) -> Iterator[None]:
    """A lock beside `path` that leaves nothing behind. Without a `refusal` it waits for its turn."""
    digest = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()
    file = path.with_name(f".{digest[:12]}.lock")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (before := _inode(file)):
            file.touch()
            before = _inode(file)
        lock = FileLock(file)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if refusal:
                raise InputError(refusal) from None
            logger.info("Waiting for another job that is writing %s.", path)
            lock.acquire()
        # The last holder may have removed the file meanwhile, and a lock on a removed file excludes nobody.
        if before and _inode(file) == before:
            break
        lock.release()
    try:
        yield
    finally:
        with suppress(OSError):
            file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


def replace_report(folder: Path, texts: Mapping[str, str]) -> None:
    """Writes files, by name, that are made again at every repeat, but over none that the user wrote or edited."""
    record = folder / ".report.written"
    with _held(record, None):
        written = Written.read(record, lambda: migrations.report_digests(folder, texts))
        contents = {folder / name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
        for path, content in contents.items():
            if written.is_edited(path) and path.read_bytes() != content:
                cause = "has been edited" if path in written else "is not the report's own"
                raise InputError(f"{path} {cause}, and the report would replace it. Move it, and repeat the command.")
        with written.rewriting({}):
            for path, content in contents.items():
                written.write(path, partial(Path.write_bytes, data=content))
        (folder / migrations.REPORT_RECORD_OF_0_2).unlink(missing_ok=True)
