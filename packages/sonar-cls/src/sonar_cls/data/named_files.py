"""The recordings that a user names, one by one or by folder, and the names of what is written about each."""

import errno
from collections.abc import Sequence
from pathlib import Path

import audiofeat
from petl_methods import InputError

ENDINGS = {"raven": ".Table.1.selections.txt", "audacity": ".labels.txt", "spectrogram": ".png"}
# Faults of one file's name, unlike a full disk, which the other files would meet too.
NAME_ERRORS = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.ENOTDIR, errno.EEXIST)


def find_files(paths: Sequence[str | Path]) -> dict[Path, Path]:
    """Each audio file once, with a distinct relative name for what is written about it."""
    files: dict[Path, Path] = {}
    seen, taken = set(), set()
    for given in (Path(path).expanduser() for path in paths):
        if not given.exists():
            raise InputError(f"{given} does not exist.")
        found = audiofeat.find_audio(given) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given} holds no audio files.")
        for file in found:
            if (real := file.resolve()) in seen:
                continue
            seen.add(real)
            name = wanted = (file.relative_to(given) if given.is_dir() else Path(file.name)).with_suffix("")
            copies = 1
            while str(name).casefold() in taken:
                copies += 1
                name = wanted.with_name(f"{wanted.name} ({copies})")
            taken.add(str(name).casefold())
            files[file] = name
    return files
