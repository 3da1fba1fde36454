"""Where the shells of Windows differ from the others."""

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path


def quoted(argument: str | Path) -> str:
    """An argument as it must be typed in the user's shell, for a hint that shows a command."""
    text = str(argument)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\+=-]+", text):
        return text
    # Backslashes count double before a quote, the closing one too.
    return '"' + re.sub(r'(\\*)("|$)', r"\1\1\2\2", text) + '"'


def expanded(paths: Iterable[str]) -> list[str]:
    """With `*` and `?` expanded, which Windows leaves to the program. A pattern that matches nothing stays."""
    found = []
    for path in paths:
        is_pattern = re.search(r"[*?]", path) and not os.path.lexists(path)
        pattern = os.path.expanduser(path).replace("[", "[[]")  # noqa: PTH111
        found += (is_pattern and sorted(glob.glob(pattern))) or [path]  # noqa: PTH207
    return found
