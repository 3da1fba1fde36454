"""Finding and running the user's Java."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from aac_caption.metrics.metric import MetricUnavailableError

_OLDEST = 8
_FIX = f"Install Java {_OLDEST} or newer, and put it on PATH or in JAVA_HOME."
# Options meant for other programs can shrink the heap, change the locale or print among the results.
_FOREIGN_OPTIONS = ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")
_OPTIONS = ("-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US", "-XX:+UseSerialGC", "-XX:-UsePerfData")


class Java:
    def __init__(self) -> None:
        self._versions: dict[str, int] = {}

    def problem(self) -> str | None:
        try:
            self.version()
        except MetricUnavailableError as error:
            return str(error)
        return None

    def fetch(self, source: Path | None) -> None:
        """Java is the user's to install."""

    def version(self) -> int:
        """The major version, such as 8 or 21."""
        program = _program()
        if program not in self._versions:
            result = _call([program, "-version"], timeout=60)
            found = re.search(r'version "(?:1\.)?(\d+)', result.stderr + result.stdout)
            if result.returncode or not found:
                raise MetricUnavailableError(f"{program} does not run ({_cause(result)}). {_FIX}")
            self._versions[program] = int(found[1])
        if self._versions[program] < _OLDEST:
            raise MetricUnavailableError(f"{program} is Java {self._versions[program]}. {_FIX}")
        return self._versions[program]

    def run(self, tool: str, arguments: Sequence[str], *, folder: Path, stdin: str = "") -> str:
        """What the program printed."""
        result = _call([_program(), *_OPTIONS, *arguments], folder=folder, stdin=stdin)
        if result.returncode:
            raise MetricUnavailableError(
                f"{tool} failed on Java {self.version()} ({_cause(result)}). "
                "Check that memory is free, and its files with `aac-caption fetch`."
            )
        return result.stdout


JAVA = Java()


def _program() -> str:
    home = os.environ.get("JAVA_HOME")
    program = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    if not program:
        raise MetricUnavailableError(f"Java was not found. {_FIX}")
    return str(Path(program).absolute())


def _call(
    command: list[str], *, folder: Path | None = None, stdin: str = "", timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name not in _FOREIGN_OPTIONS}
    try:
        return subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MetricUnavailableError(f"{command[0]} does not run ({error}). {_FIX}") from error


def _cause(result: subprocess.CompletedProcess[str]) -> str:
    lines = result.stderr.strip().splitlines()
    errors = [line for line in lines if re.search("Exception|Error", line) and not line.lstrip().startswith("at ")]
    return (errors or lines or [f"status {result.returncode}"])[-1].strip()[:200]
