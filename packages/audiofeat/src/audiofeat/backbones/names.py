"""Backbones as text: `NAME[:BLOCKS]`, joined by "+". Imports nothing heavy."""

import re
from pathlib import Path

from audiofeat.audio.files import StrPath
from audiofeat.errors import AudioError

NO_BACKBONE = "none"


def backbone_names(text: StrPath) -> list[tuple[str, int | None]]:
    """Each hub name or folder in text such as "openai/whisper-tiny:2+my/folder", with the blocks to keep, or None.

    A folder that exists is taken whole, whatever characters its name holds.
    """
    pieces, names = str(text).split("+"), []
    while pieces:
        # The longest run of pieces that is a folder, or else one piece.
        runs = (("+".join(pieces[:count]), count) for count in range(len(pieces), 1, -1))
        name, count = next((run for run in runs if _is_folder(_with_blocks(run[0])[0])), (pieces[0], 1))
        names.append(_with_blocks(name))
        del pieces[:count]
    if any(not name or blocks == 0 for name, blocks in names):
        raise AudioError(f'"{text}" is not a backbone. Write NAME, or NAME:BLOCKS with 1 or more, and join with "+".')
    return names


def _is_folder(name: str) -> bool:
    return bool(name) and Path(name).expanduser().is_dir()


def _with_blocks(name: str) -> tuple[str, int | None]:
    if _is_folder(name):
        return name, None
    match = re.fullmatch(r"(.*):\s*(\d+)", name.strip())
    return (match[1], int(match[2])) if match else (name.strip(), None)
