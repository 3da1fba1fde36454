"""The rule of ownership: a job replaces or removes only what the product wrote, only when asked, and never an input.

Two jobs never share an output. A file that the user names is `claim`ed. A folder that gathers files under names of our
choosing has a list of them: a `Ledger` for a run, and digests for a report.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from petl_methods import atomic
from petl_methods.atomic import record_written, replacing, write_json, write_text
from petl_methods.errors import InputError

__all__ = ["claim", "record_written", "replacing", "require_writable", "write_json", "write_text"]

_REPORT_RECORD = ".report.json"
_REPORT_VERSION = 1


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
        wait: Wait for another job that holds them, as the workers of one job do.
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
    is_own: Callable[[Path], bool] | None = None,
) -> None:
    """`is_own` tells by its content whether a file that the user did not name is the product's."""
    # os.path, since pathlib raises on a name that is too long.
    existing = [path for path in paths if os.path.lexists(path)]
    read = set(map(_inode, filter(None, inputs))) - {None} if existing else set()
    for path in existing:
        if _inode(path) in read:
            raise InputError(f"{path} is one of this job's inputs, and would be lost. Choose another `{setting}`.")
        if not (path.is_file() or (path.is_symlink() and not path.exists())):
            raise InputError(f"{path} is in the way, and is not a file. Choose another `{setting}`.")
        if is_own and path.is_file() and not is_own(path):
            raise InputError(f"{path} was not written by such a job, and is in its way. Choose another `{setting}`.")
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
            lock.acquire(blocking=refusal is None)
        except Timeout:
            raise InputError(refusal) from None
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


class Ledger:
    """The files below a folder that the product wrote there. Any other is the user's."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder = folder
        self.names = set(names)

    def _name_of(self, path: Path) -> str | None:
        """None for a place that is not below the folder once links are followed."""
        real, root = path.parent.resolve() / path.name, self._folder.resolve()
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else None

    def files(self) -> list[Path]:
        paths = (self._folder / name for name in sorted(self.names))
        return [path for path in paths if self._name_of(path) in self.names and path.is_file()]

    @contextmanager
    def recording(self, save: Callable[[], object]) -> Iterator[None]:
        """Adds each file before it is written, so that a kill leaves none unlisted. It refuses to replace another."""

        def watch(path: Path, is_written: bool) -> None:
            if (name := self._name_of(path)) is None or name in self.names:
                return
            if os.path.lexists(path) and not is_written:
                raise InputError(f"{path} is not this run's own, and is in its way. Move it, and repeat the command.")
            self.names.add(name)
            save()

        atomic.WATCHERS.append(watch)
        try:
            yield
        finally:
            atomic.WATCHERS.remove(watch)

    def remove(self, paths: Iterable[Path]) -> None:
        """Removes those of `paths` that are listed, in order, and the folders that this leaves empty."""
        own = set(self.files())
        for path in (path for path in paths if path in own):
            path.unlink()
            with suppress(OSError):
                for folder in path.relative_to(self._folder).parents[:-1]:
                    (self._folder / folder).rmdir()


def replace_report(folder: Path, texts: Mapping[str, str], is_unlisted_own: Callable[[], bool]) -> None:
    """Writes files that are made again at every repeat. One that the user wrote or has edited is never replaced.

    Args:
        folder: Where they go. Several workers may write there.
        texts: The content of each, by name.
        is_unlisted_own: For a folder with no list yet: whether release 0.1, which kept none, wrote a report there.
    """
    contents = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
    new = {name: [_digest(content)] for name, content in contents.items()}
    record = folder / _REPORT_RECORD
    with _held(record, None):
        listed = _listed_digests(record)
        found = {name: _digest((folder / name).read_bytes()) for name in listed | new if (folder / name).is_file()}
        if not record.exists() and is_unlisted_own():
            listed = {name: [digest] for name, digest in found.items()}
        own = {name: digest for name, digest in found.items() if digest in listed.get(name, []) + new.get(name, [])}
        if foreign := [name for name in new if name in found and name not in own]:
            cause = "has been edited" if foreign[0] in listed else "is not the report's own"
            raise InputError(
                f"{folder / foreign[0]} {cause}, and the report would replace it. Move it, and repeat the command."
            )
        # Old and new both count until all are written, so that a kill disowns nothing.
        both = {name: [*new.get(name, []), *([own[name]] if name in own else [])] for name in own | new}
        write_json(record, {"format_version": _REPORT_VERSION, "sha256": both})
        for name, content in contents.items():
            with replacing(folder / name) as temporary:
                temporary.write_bytes(content)
        Ledger(folder, own).remove(folder / name for name in own.keys() - new.keys())
        write_json(record, {"format_version": _REPORT_VERSION, "sha256": new})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _listed_digests(record: Path) -> dict[str, list[str]]:
    if not record.exists():
        return {}
    try:
        content = json.loads(record.read_bytes())
        is_newer, digests = content["format_version"] > _REPORT_VERSION, dict(content.get("sha256", {}))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record} is damaged. Delete it and the report, and repeat the command.") from error
    if is_newer:
        raise InputError(f"{record} was written by a newer version. Upgrade to make that report again.")
    return digests
