"""The results of a job over many files, kept as they come, so that a kill or a full disk loses none."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from petl_methods.atomic import require_free, write_text
from petl_methods.errors import InputError
from petl_methods.experiment.files.runs import differences

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Journal:
    """`OUT.unfinished`: a JSON line that says what was asked for, and then one for each file that is done.

    Making one changes nothing on disk. It refuses outputs that it would replace unasked.

    Args:
        outputs: The tables that the job ends by writing, the main one first.
        asked: Whatever decides the results, the files aside.
        overwrite: Start again, and replace the tables.
    """

    def __init__(self, outputs: Sequence[Path], asked: Mapping[str, Any], overwrite: bool) -> None:
        self.path = outputs[0].parent / f"{outputs[0].name}.unfinished"
        is_unfinished = self.path.exists()
        require_free(outputs, overwrite or is_unfinished)
        self._asked = asked
        self._results: dict[str, Any] = {}
        self._whole_bytes = 0
        if is_unfinished and not overwrite:
            self._read()

    def _read(self) -> None:
        # What follows the last line break is a line that was cut short.
        content = self.path.read_bytes().rpartition(b"\n")[0]
        try:
            header, *entries = map(json.loads, content.split(b"\n"))
            version, before = header["format_version"], header["asked"]
            self._results = dict(entries) if version == FORMAT_VERSION else {}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is damaged. Pass --overwrite to start again.") from error
        if version != FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer version. Upgrade, or pass --overwrite.")
        if changed := differences(before, self._asked):
            raise InputError(
                f"{self.path} holds another job's results ({'; '.join(changed)}). "
                "Repeat its command to go on, choose another --out, or pass --overwrite."
            )
        self._whole_bytes = len(content) + 1

    def result(self, file: Path) -> Any:
        """What was added for the file, unless it has changed since; otherwise None."""
        return self._results.get(_identity(file))

    def add(self, file: Path, result: Any) -> None:
        try:
            with self.path.open("a", encoding="ascii") as journal:
                journal.write(json.dumps([_identity(file), result]) + "\n")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    @contextmanager
    def running(self, write_tables: Callable[[], object]) -> Iterator[None]:
        """Ends by writing the tables. If the job is cut short they have what is done, and the journal stays."""
        if self._whole_bytes:
            logger.info("Going on from %s: %d done already.", self.path, len(self._results))
            with self.path.open("r+b") as journal:
                journal.truncate(self._whole_bytes)
        else:
            write_text(self.path, json.dumps({"format_version": FORMAT_VERSION, "asked": self._asked}) + "\n")
        try:
            yield
            write_tables()
        except (KeyboardInterrupt, OSError):
            with suppress(OSError):
                write_tables()
            logger.warning("The results are not complete. Repeat the command, without --overwrite, to go on.")
            raise
        self.path.unlink()


def _identity(file: Path) -> str:
    with suppress(OSError):
        status = file.stat()
        return f"{file.resolve()} {status.st_size} {status.st_mtime_ns}"
    return str(file.absolute())
