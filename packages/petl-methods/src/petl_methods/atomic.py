"""Writing files so that a kill or a full disk never leaves half of one."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from petl_methods.errors import InputError


def require_writable(folder: Path) -> None:
    """Refuses, before any slow work, a folder that can be neither written to nor made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Give another place with --out.")


def require_free(tables: Sequence[Path], overwrite: bool) -> None:
    """Refuses, before any slow work, an `--out` (the first table) that cannot be written or would replace results."""
    if tables[0].is_dir():
        raise InputError(f"--out {tables[0]} is a folder. Give the name of a CSV file.")
    require_writable(tables[0].parent)
    if not overwrite and (existing := [path for path in tables if path.exists()]):
        raise InputError(f"{existing[0]} exists. Choose another --out, or pass --overwrite.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, renamed to it when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        # A failed write() names no file, and a failed open() names the temporary one.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):  # On a read-only disk even a file that is not there cannot be removed.
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
