"""The one record of what the product wrote in a folder. It replaces or removes nothing else."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from petl_methods import atomic
from petl_methods.errors import InputError

FORMAT_VERSION = 1
Digests = Mapping[str, Iterable[str]]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Written:
    """Our files below `folder`, by name, each with the digests that it has had. Any other file is the user's.

    A run keeps the names in its run.json. What is made again at every repeat, such as a survey's tables, has a record
    of JSON lines beside it: a `header` that says what was asked for, and then each file's name and digest.
    """

    def __init__(self, folder: Path, digests: Digests, record: Path | None = None) -> None:
        self.folder, self._record = folder, record
        self.digests = {name: set(each) for name, each in digests.items()}
        self.header: dict[str, Any] = {}
        self._fresh: dict[str, set[str]] = {}

    @classmethod
    def read(cls, record: Path, unrecorded: Callable[[], Digests] = dict) -> "Written":
        """Use it only while the outputs are claimed. `unrecorded` gives our files where there is no record yet."""
        if not record.exists():
            return cls(record.parent, unrecorded(), record)
        written = cls(record.parent, {}, record)
        try:
            # What follows the last line break is a line that was cut short.
            written.header, *lines = map(json.loads, record.read_bytes().split(b"\n")[:-1])
            if written.header.pop("format_version") <= FORMAT_VERSION:
                for name, digest in lines:
                    written.digests.setdefault(name, set()).add(digest)
                return written
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{record} is damaged. Choose another `out`.") from error
        raise InputError(f"{record} was written by a newer version. Upgrade, or choose another `out`.")

    def __contains__(self, path: Path) -> bool:
        return self._name(path) in self.digests and not os.path.isdir(path)  # noqa: PTH112

    def files(self) -> list[Path]:
        """Those that are there, and below the folder once links are followed."""
        root, paths = self.folder.resolve(), (self.folder / name for name in sorted(self.digests))
        return [path for path in paths if path.parent.resolve().is_relative_to(root) and path.is_file()]

    def is_edited(self, path: Path) -> bool:
        # os.path, since pathlib raises on a name that is too long.
        return os.path.isfile(path) and digest_of(path) not in self.digests.get(self._name(path), ())  # noqa: PTH113

    def remove(self, paths: Iterable[Path]) -> None:
        """Removes those of `paths` that are ours, in order, and the folders that this leaves empty."""
        own = set(self.files())
        for path in (path for path in paths if path in own):
            path.unlink()
            with suppress(OSError):
                for folder in path.relative_to(self.folder).parents[:-1]:
                    (self.folder / folder).rmdir()

    @contextmanager
    def watching(self, save: Callable[[], object]) -> Iterator[None]:
        """Lists whatever the block writes below the folder, before it is written. A user's file is not replaced."""

        def watch(path: Path, is_written: bool) -> None:
            real, root = path.parent.resolve() / path.name, self.folder.resolve()
            if not real.is_relative_to(root) or (name := real.relative_to(root).as_posix()) in self.digests:
                return
            if os.path.lexists(path) and not is_written:
                raise InputError(f"{path} is not this run's own, and is in its way. Move it, and repeat the command.")
            self.digests[name] = set()
            save()

        atomic.WATCHERS.append(watch)
        try:
            yield
        finally:
            atomic.WATCHERS.remove(watch)

    @contextmanager
    def rewriting(self, header: Mapping[str, Any]) -> Iterator[None]:
        """For the block that calls `write`. Unedited files that it does not write again are stale, and go."""
        self.header, self._fresh = dict(header), {}
        self._save()
        yield
        stale = {path for path in self.files() if self._name(path) not in self._fresh}
        edited = set(filter(self.is_edited, stale))
        self.remove(stale - edited)
        self.digests = self._fresh | {name: self.digests[name] for name in map(self._name, edited)}
        self._save()

    def write(self, path: Path, write: Callable[[Path], object]) -> None:
        """Calls `write` with a temporary path, which then takes the place of `path`."""
        assert self._record is not None
        with atomic.replacing(path) as temporary:
            write(temporary)
            name, digest = self._name(path), digest_of(temporary)
            # Listed before it takes its name, so that a kill disowns nothing.
            with self._record.open("a", encoding="ascii") as record:
                record.write(json.dumps([name, digest]) + "\n")
        self._fresh[name] = {digest}

    def _save(self) -> None:
        assert self._record is not None
        lines = [[name, digest] for name, each in self.digests.items() for digest in sorted(each)]
        header = {"format_version": FORMAT_VERSION} | self.header
        atomic.write_text(self._record, "".join(json.dumps(line) + "\n" for line in (header, *lines)))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()
