"""Where what was computed from a recording is kept, and how any later job finds it."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import audiofeat
from petl_methods.experiment.files import write_json

_SAMPLED_BYTES = 2**14


class Shelf:
    """The files of one `kind` and `recipe`. `folder` is below `parent`, or with None in the cache.

    Files are also found in the cache, here, and in each folder that was announced.
    """

    def __init__(self, kind: str, recipe: Mapping[str, object], parent: Path | None) -> None:
        name = Path(kind, hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16])
        self._cached = (audiofeat.cache_folder() / name).absolute()
        self.folder = self._cached if parent is None else (parent / name).absolute()
        folders = [self.folder, self._cached, name.absolute()]
        for signpost in self._cached.glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                folders.append(Path(json.loads(signpost.read_bytes())["folder"]))
        self._folders = list(dict.fromkeys(folders))

    def places(self, name: str) -> list[Path]:
        return [folder / name for folder in self._folders]

    def announce(self) -> None:
        """A cache that cannot be written costs only time, later."""
        with suppress(OSError):
            name = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]
            write_json(self._cached / f"{name}.json", {"format_version": 1, "folder": str(self.folder)})


def key_of(clip: audiofeat.Clip) -> str:
    """The same wherever its disk is mounted, and different once it has changed.

    Synchronised recorders write files of one name, size and time, so some of the content counts too.
    """
    file = Path(clip.path)
    status = file.stat()
    digest = hashlib.sha256(os.fsencode(f"{file.name} {status.st_size} {status.st_mtime_ns}"))
    if file.is_file():
        digest.update(sampled_content(file, status.st_size, _SAMPLED_BYTES))
    if clip.start or clip.end is not None:
        digest.update(json.dumps([clip.start, clip.end, clip.within]).encode())
    return digest.hexdigest()[:24]


def sampled_content(file: Path, size: int, each: int) -> bytes:
    """`each` bytes from the start, the middle and the end of a file of this size. Stored digests are made of them."""
    content = b""
    with file.open("rb") as opened:
        for place in (0, size // 2, max(0, size - each)):
            opened.seek(place)
            content += opened.read(each)
    return content


def key_or_none(clip: audiofeat.Clip) -> str | None:
    """Reading the file will say why it cannot be opened."""
    try:
        return key_of(clip)
    except OSError:
        return None
