"""Finding the recordings in a folder."""

import logging
import os
from pathlib import Path

from audiofeat.errors import AudioError

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]

_USUAL_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc"}
)
# Few programs read these, so they often lie beside a converted copy.
_OTHER_SUFFIXES = frozenset(
    {".caf", ".au", ".snd", ".bwf", ".sph", ".mp2"}
    | {".m4a", ".m4b", ".mp4", ".3gp", ".aac", ".webm", ".weba", ".mka", ".wma", ".amr", ".wv", ".ape"}
)
AUDIO_SUFFIXES = _USUAL_SUFFIXES | _OTHER_SUFFIXES
# Field recorders' own formats, samples with no header, and films, which are read only when they are named.
_LEFT_OUT_SUFFIXES = frozenset(
    {".wac", ".w4v", ".sud", ".dtg", ".raw", ".pcm", ".mov", ".mkv", ".avi", ".wmv", ".mts", ".m4v", ".mpg", ".flv"}
)
_RECORDING_SUFFIXES = AUDIO_SUFFIXES | _LEFT_OUT_SUFFIXES
# What archivers, file servers and Windows leave beside the user's files.
_STRAY_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})


def is_audio(path: StrPath) -> bool:
    """Whether the name is a recording's: an audio suffix in any letter case, and not hidden like `._x.wav`."""
    path = Path(path)
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")


def find_audio(folder: StrPath) -> list[Path]:
    """Every recording at any depth below `folder`, sorted. Links are followed, except back up the tree."""
    try:
        found = sorted(_recordings_below(Path(folder), frozenset()))
    except OSError as error:
        raise AudioError(f"{error.filename}: cannot list this folder ({error.strerror})") from error
    if others := [path for path in found if path.suffix.lower() in _LEFT_OUT_SUFFIXES]:
        logger.warning(
            "Left out %d file(s) of video, or in a format that cannot be read, such as %s. Convert to WAV or FLAC.",
            len(others),
            others[0],
        )
        found = [path for path in found if is_audio(path)]
    if originals := [path for path in found if path.suffix.lower() in _OTHER_SUFFIXES]:
        usual = {path.with_suffix("") for path in found if path.suffix.lower() in _USUAL_SUFFIXES}
        if converted := {path for path in originals if path.with_suffix("") in usual}:
            logger.warning(
                "Left out %d file(s) that lie beside a converted copy of the same name, such as %s.",
                len(converted),
                min(converted),
            )
            found = [path for path in found if path not in converted]
    return found


def _recordings_below(folder: Path, ancestors: frozenset[Path]) -> list[Path]:
    real = folder.resolve()
    if real in ancestors:
        return []
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                if Path(entry.name).suffix.lower() in _RECORDING_SUFFIXES and not entry.name.startswith("."):
                    found.append(folder / entry.name)
            elif not entry.name.startswith(".") and entry.name not in _STRAY_FOLDERS:
                found += _recordings_below(folder / entry.name, ancestors | {real})
    return found
