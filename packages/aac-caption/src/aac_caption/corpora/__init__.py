"""Corpus readers. Each is a module shaped like `Reader`, and a line in `READERS`."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from petl_methods import InputError

from aac_caption.corpora import audiocaps, clotho, plain
from aac_caption.corpora.columns import split_tables
from aac_caption.corpora.files import Files, find_files
from aac_caption.corpora.manifest import CaptionedClip, Manifest
from aac_caption.corpora.names import some

logger = logging.getLogger(__name__)


class Reader(Protocol):
    LAYOUT: str

    def recognises(self, path: Path) -> bool: ...

    def read(self, path: Path) -> list[CaptionedClip]: ...

    def root(self, path: Path) -> Path:
        """The folder that the audio is under."""


# The first that recognises a path reads it.
READERS: dict[str, Reader] = {
    "clotho": clotho,
    "audiocaps": audiocaps,
    "plain": plain,
}


def read_corpus(path: str | Path, *, audio: str | Path | bool = True) -> Manifest:
    """Read Clotho, AudioCaps or a plain CSV, from its folder or from one caption file.

    Args:
        path: The corpus.
        audio: The folder that holds the audio. True looks beside the captions, and False does not look.
            Clips whose audio is missing are kept, with `audio=None`, and their number is logged.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    kind = next((kind for kind, reader in READERS.items() if reader.recognises(path)), None)
    if kind is None:
        raise InputError(f"{path} holds no corpus. Give {'; or '.join(reader.LAYOUT for reader in READERS.values())}.")
    manifest = Manifest(path.resolve().stem if kind == "plain" else kind, tuple(READERS[kind].read(path)))
    if not manifest.clips:
        raise InputError(f"{path} has a header but no clips.")
    if repeated := [name for (_, name), count in Counter(clip.key for clip in manifest).items() if count > 1]:
        raise InputError(f"{path} lists {some(repeated)} in two tables of one split. Keep one table for each split.")
    if audio is False:
        return manifest
    return _with_audio(manifest, READERS[kind].root(path) if audio is True else Path(audio).expanduser())


def tables_of(path: str | Path) -> list[Path]:
    """The files that reading this corpus opens, which no output may replace."""
    path = Path(path).expanduser()
    folder = path if path.is_dir() else path.parent
    official = (table for place in clotho.PLACES for table in folder.glob(f"{place}clotho_*.csv"))
    return [*split_tables(path), *official]


def audio_files(path: str | Path, audio: str | Path | None = None) -> Files:
    """The audio that the clips of a corpus have in this folder, or else beside their captions. There may be none."""
    path = Path(path).expanduser()
    manifest = read_corpus(path, audio=False)
    reader = next(reader for reader in READERS.values() if reader.recognises(path))
    return find_files(manifest, Path(audio or reader.root(path)).expanduser().absolute())


def _with_audio(manifest: Manifest, root: Path) -> Manifest:
    if not root.is_dir():
        raise InputError(f"The audio folder {root} does not exist.")
    files = find_files(manifest, root.absolute())
    manifest = replace(manifest, clips=tuple(replace(clip, audio=files.get(clip.key)) for clip in manifest))
    sizes = Counter(clip.split for clip in manifest)
    # Few users download the challenge clips, and nothing trains or scores on them.
    lacking = [
        f"{n:,} of {sizes[split]:,} {split}" for split, n in manifest.missing_audio().items() if split != "challenge"
    ]
    if lacking:
        logger.warning("%s: no audio under %s for %s clips.", manifest.name, root, ", ".join(lacking))
    return manifest
