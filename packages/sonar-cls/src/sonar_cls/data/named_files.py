"""The recordings that a user names, one by one or by folder, and the names of what is written about each."""

import os
from pathlib import Path

import audiofeat
from petl_methods import InputError

from sonar_cls.paths import Paths, paths_of


def find_files(paths: Paths) -> dict[Path, Path]:
    """Each audio file once, with a distinct relative name for what is written about it."""
    names: dict[Path, Path] = {}
    seen, taken = set(), set()
    for given in (path.expanduser() for path in paths_of(paths)):
        if not os.path.lexists(given):
            raise InputError(f"{given} does not exist.")
        found = audiofeat.find_audio(given) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given} holds no audio files.")
        for file in found:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                names[file] = (file.relative_to(given) if given.is_dir() else Path(file.name)).with_suffix("")
    files = {}
    for file in audiofeat.without_copies(names):
        name, copies = names[file], 1
        while str(name).casefold() in taken:
            copies += 1
            name = names[file].with_name(f"{names[file].name} ({copies})")
        taken.add(str(name).casefold())
        files[file] = name
    return files
