"""The results of a job over many files, kept as they come, so that a kill or a full disk loses none."""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from petl_methods.atomic import write_text
from petl_methods.errors import InputError
from petl_methods.experiment.files.outputs import claim, require_replaceable
from petl_methods.experiment.files.runs import RunFolder, as_recorded, differences

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SIZE_AND_TIME = re.compile(r" \d+ -?\d+$")


class Journal:
    """`OUT.unfinished`: a JSON line that says what was asked for, and then one for each file that is done.

    Making one changes nothing on disk. It refuses outputs that it would replace unasked, or that another job holds.

    Args:
        out: The table that the job ends by writing.
        asked: Whatever decides the results, the files aside. Give a run as its `RunFolder`.
        overwrite: Start again, and replace the outputs.
        files: What the job goes through. A job that goes on may have more, but not drop one that is done.
    """

    def __init__(self, out: Path, asked: Mapping[str, Any], overwrite: bool, files: Collection[Path]) -> None:
        self._path = out.with_name(f"{out.name}.unfinished")
        self._out, self._asked, self._overwrite, self._files = out, asked, overwrite, files
        self._results: dict[str, Any] = {}
        self._whole_bytes = 0
        with self._claimed():
            pass

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        runs = [value for value in self._asked.values() if isinstance(value, RunFolder)]
        inputs = [*self._files, *(file for run in runs for file in run.files())]
        with claim(self._out, self._path, overwrite=True, inputs=inputs):
            self._results, self._whole_bytes = {}, 0
            if self._path.exists() and not self._overwrite:
                self._read()
            else:
                require_replaceable([self._out], self._overwrite)
            yield

    def _read(self) -> None:
        # What follows the last line break is a line that was cut short.
        content = self._path.read_bytes().rpartition(b"\n")[0]
        try:
            first, *lines = content.split(b"\n")
            header = json.loads(first)
            if not (is_newer := header["format_version"] > FORMAT_VERSION):
                before, self._results = dict(header["asked"]), dict(map(json.loads, lines))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._path} is damaged. Pass `overwrite` to start again.") from error
        if is_newer:
            raise InputError(f"{self._path} was written by a newer version. Upgrade, or pass `overwrite`.")
        changed = differences(before, self._asked)
        if dropped := self._dropped():
            changed.append(f"it has done {len(dropped):,} file(s) that this one leaves out, such as {dropped[0]}")
        if changed:
            raise InputError(
                f"{self._path} holds another job's results ({'; '.join(changed)}). "
                "Repeat its command to go on, choose another `out`, or pass `overwrite`."
            )
        self._whole_bytes = len(content) + 1

    def _dropped(self) -> list[Path]:
        done = {Path(_SIZE_AND_TIME.sub("", key)) for key in self._results}
        done -= {form for file in self._files for form in (file.absolute(), file.resolve())}
        # A file that was deleted from its folder is not wanted any more. A folder that is gone may be unplugged.
        return sorted(file for file in done if file.is_absolute() and (file.exists() or not file.parent.exists()))

    def result(self, file: Path) -> Any:
        """What was added for the file, unless it has changed since; otherwise None."""
        return self._results.get(_identity(file))

    def add(self, file: Path, result: Any) -> None:
        try:
            with self._path.open("a", encoding="ascii") as journal:
                journal.write(json.dumps([_identity(file), result]) + "\n")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error

    @contextmanager
    def running(self, write_tables: Callable[[], object]) -> Iterator[None]:
        """Holds the outputs, and ends by writing the tables.

        If the job is cut short they have what is done, and the journal stays.
        """
        with self._claimed():
            self._begin()
            try:
                yield
                write_tables()
            except (KeyboardInterrupt, OSError):
                with suppress(OSError):
                    write_tables()
                logger.warning("The results are not complete. Repeat the command, without `overwrite`, to go on.")
                raise
            self._path.unlink()

    def _begin(self) -> None:
        if self._whole_bytes:
            logger.info("Going on from %s: %d done already.", self._path, len(self._results))
            with self._path.open("r+b") as journal:
                journal.truncate(self._whole_bytes)
            return
        write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "asked": as_recorded(self._asked)}) + "\n")


def _identity(file: Path) -> str:
    with suppress(OSError):
        status = file.stat()
        return f"{file.resolve()} {status.st_size} {status.st_mtime_ns}"
    return str(file.absolute())
