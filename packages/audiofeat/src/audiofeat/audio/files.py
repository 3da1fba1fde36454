"""Which files are recordings, by their names. Imports nothing heavy."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

LOSSLESS_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph"}
    | {".wv", ".ape"}
)
AUDIO_SUFFIXES = LOSSLESS_SUFFIXES | frozenset(
    {".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a", ".m4b", ".mp4", ".3gp", ".aac", ".webm", ".weba", ".mka"}
    | {".wma", ".amr"}
)
# Only their makers' programs read these.
RECORDERS_SUFFIXES = frozenset({".wac", ".w4v", ".sud", ".dtg"})


def is_audio(path: StrPath) -> bool:
    """Whether the name is a recording's: an audio suffix in any letter case, and not hidden like `._x.wav`."""
    path = Path(path)
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")
