"""Which of a survey's outputs a repeat may replace.

They can all be made again from the kept scores. So one that is still as it was written is replaced unasked, provided
that the repeat is of the same run and leaves out no recording.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import replacing, write_text

from sonar_cls.wording import counted

FORMAT_VERSION = 1


class OwnFiles:
    """`.OUT.written`: a JSON line that says what was asked for, then one with each output's name and digest.

    Make one, and use it, only while `out` is claimed.
    """

    def __init__(self, out: Path, overwrite: bool) -> None:
        self._out, self._overwrite = out, overwrite
        self._record = out.with_name(f".{out.name}.written")
        self._digests: dict[Path, set[str]] = defaultdict(set)
        self._current: dict[Path, set[str]] = {}
        self._header: dict[str, Any] = {}
        self.kept_edits: list[Path] = []
        if self._record.exists():
            self._read()

    def _read(self) -> None:
        try:
            # What follows the last line break is a line that was cut short.
            header, *lines = map(json.loads, self._record.read_bytes().split(b"\n")[:-1])
            if header["format_version"] <= FORMAT_VERSION:
                self._header = {name: header[name] for name in ("model", "formats", "recordings")}
                for name, digest in lines:
                    self._digests[self._out.parent / name].add(digest)
                return
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._record} is damaged. Choose another `out`.") from error
        raise InputError(f"{self._record} was written by a newer version. Upgrade sonar-cls, or choose another `out`.")

    @property
    def _goes_on(self) -> bool:
        return bool(self._header) and self._out.exists() and not self._overwrite

    @property
    def earlier_formats(self) -> list[str]:
        """The annotations that a repeat keeps up to date, whether or not it asks for them."""
        return list(self._header["formats"]) if self._goes_on else []

    def check(
        self, tables: Iterable[Path], annotations: Iterable[Path], model: Mapping[str, object], keys: Mapping[Path, str]
    ) -> None:
        """Refuses a job that would lose something. `keys` has every recording of the job."""
        advice = "Choose another `out`, or pass `overwrite`."
        # os.path, since pathlib raises on a name that is too long.
        for path in filter(os.path.lexists, (*tables, *annotations)):
            if path == self._out and path not in self._digests and not self._overwrite:
                raise InputError(f"{path} exists. {advice}")
            if path != self._out and (path not in self._digests or path.is_dir()):
                raise InputError(f"{path} was not written by this survey, and is in its way. Choose another `out`.")
        if not self._overwrite and (edited := next(filter(self._is_edited, tables), None)):
            raise InputError(f"{edited} has been edited since it was written. {advice}")
        if not self._goes_on:
            return
        if self._header["model"] != model:
            raise InputError(f"{self._out} holds the events of another run or channel. {advice}")
        here = {*keys.values(), *(str(file.absolute()) for file in keys)}
        if dropped := [path for path, key in self._header["recordings"].items() if here.isdisjoint((path, key))]:
            raise InputError(
                f"{self._out} covers {counted(len(dropped), 'recording')} that this job leaves out, such as "
                f"{dropped[0]}. {advice}"
            )

    @contextmanager
    def writing(self, model: Mapping[str, object], formats: list[str], keys: Mapping[Path, str]) -> Iterator[None]:
        """For the block that calls `write`. Unedited outputs that it does not write again are stale, and go."""
        recordings = {str(file.absolute()): key for file, key in keys.items()}
        self._header = {"model": model, "formats": formats, "recordings": recordings}
        self._save(self._digests)
        yield
        folder = self._out.parent.resolve()
        for path in self._digests.keys() - self._current.keys():
            if self._is_edited(path):
                self._current[path] = self._digests[path]
            elif path.is_file() and path.parent.resolve().is_relative_to(folder):
                path.unlink()
                with suppress(OSError):
                    for parent in path.relative_to(self._out.parent).parents[:-1]:
                        (self._out.parent / parent).rmdir()
        self._save(self._current)

    def write(self, path: Path, write: Callable[[Path], object]) -> None:
        """Calls `write` with a temporary path, unless the user has edited the file and has not asked to replace it."""
        if not self._overwrite and self._is_edited(path):
            self.kept_edits.append(path)
            return
        with replacing(path) as temporary:
            write(temporary)
            digest = _digest(temporary)
            # Listed before it takes its name, so that a kill disowns nothing.
            with self._record.open("a", encoding="ascii") as record:
                record.write(self._line(path, digest))
        self._current[path] = {digest}

    def _is_edited(self, path: Path) -> bool:
        return os.path.isfile(path) and _digest(path) not in self._digests.get(path, ())  # noqa: PTH113

    def _save(self, digests: Mapping[Path, set[str]]) -> None:
        lines = (self._line(path, digest) for path, each in digests.items() for digest in sorted(each))
        write_text(self._record, json.dumps({"format_version": FORMAT_VERSION} | self._header) + "\n" + "".join(lines))

    def _line(self, path: Path, digest: str) -> str:
        return json.dumps([path.relative_to(self._out.parent).as_posix(), digest]) + "\n"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
