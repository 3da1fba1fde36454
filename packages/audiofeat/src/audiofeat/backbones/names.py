"""Backbones as text: `NAME[:BLOCKS]`, joined by "+". Imports nothing heavy."""

import os
import re
from pathlib import Path

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError

NO_BACKBONE = "none"
_ONNX = re.compile(r"(.*\.onnx)(:[^+]*)?", re.IGNORECASE | re.DOTALL)


def backbone_names(text: StrPath) -> list[tuple[str, int | None]]:
    """Each hub name or folder in text such as "openai/whisper-tiny:2+my/folder", with the blocks to keep, or None.

    An ONNX file keeps what is stated after it. What exists is taken whole, whatever characters its name holds.
    """
    pieces, names = str(text).split("+"), []
    while pieces:
        # The longest run of pieces that exists, or else one piece.
        runs = (("+".join(pieces[:count]), count) for count in range(len(pieces), 1, -1))
        name, count = next((run for run in runs if _exists(_with_blocks(run[0])[0])), (pieces[0], 1))
        names.append(_with_blocks(name))
        del pieces[:count]
    if any(not name or blocks == 0 for name, blocks in names):
        raise AudioError(f'"{text}" is not a backbone. Write NAME, or NAME:BLOCKS with 1 or more, and join with "+".')
    return names


def absolute_backbones(text: StrPath) -> str:
    """The same backbones, named so that they are found from any folder."""
    names = []
    for source, blocks in backbone_names(text):
        if source != NO_BACKBONE and _exists(source):
            stated = match[2] if is_onnx(source) and (match := _ONNX.fullmatch(source)) else ""
            path = backbone_path(source)
            # A link keeps its own name, as that in the hub's cache leads to a file with no suffix.
            source = f"{path.parent.resolve() / path.name if is_onnx(source) else path.resolve()}{stated or ''}"
        names.append(f"{source}:{blocks}" if blocks else source)
    return "+".join(names)


def backbone_path(source: str) -> Path:
    """Where one of `backbone_names` is, if it is on disk: without what is stated after an ONNX file."""
    match = _ONNX.fullmatch(source)
    return Path(match[1] if match and is_onnx(source) else source).expanduser()


def is_onnx(source: str) -> bool:
    return bool(_ONNX.fullmatch(source)) and not _is_folder(source)


def _exists(name: str) -> bool:
    return os.path.isfile(backbone_path(name)) if is_onnx(name) else _is_folder(name)  # noqa: PTH113


def _is_folder(name: str) -> bool:
    # Unlike Path's, this takes a name that is too long for a file.
    return os.path.isdir(Path(name).expanduser()) and bool(name)  # noqa: PTH112


def _with_blocks(name: str) -> tuple[str, int | None]:
    if _is_folder(name):
        return name, None
    match = re.fullmatch(r"(.*):\s*(\d+)", name.strip())
    return (match[1], int(match[2])) if match else (name.strip(), None)
