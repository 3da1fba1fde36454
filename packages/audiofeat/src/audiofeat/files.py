"""Finding the recordings in a folder."""

import os
from pathlib import Path

from audiofeat.errors import AudioError

StrPath = str | os.PathLike[str]

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc"}
)
# What archivers, file servers and Windows leave beside the user's files.
_STRAY_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})


def is_audio(path: StrPath) -> bool:
    """Whether the name is a recording's: an audio suffix in any letter case, and not hidden like `._x.wav`."""
    path = Path(path)
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")


def find_audio(folder: StrPath) -> list[Path]:
    """Every recording at any depth below `folder`, sorted. Links are followed, except back up the tree."""
    try:
        return sorted(_recordings_below(Path(folder), frozenset()))
    except OSError as error:
        raise AudioError(f"{error.filename}: cannot list this folder ({error.strerror})") from error


def _recordings_below(folder: Path, ancestors: frozenset[Path]) -> list[Path]:
    real = folder.resolve()
    if real in ancestors:
        return []
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                if is_audio(entry.name):
                    found.append(folder / entry.name)
            elif not entry.name.startswith(".") and entry.name not in _STRAY_FOLDERS:
                found += _recordings_below(folder / entry.name, ancestors | {real})
    return found
