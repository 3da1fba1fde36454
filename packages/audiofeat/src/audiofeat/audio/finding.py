"""Finding the recordings in a folder, each once."""

import logging
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from audiofeat.audio.files import LOSSLESS_SUFFIXES, RECORDERS_SUFFIXES, StrPath, is_audio
from audiofeat.audio.reading import probe, read_audio
from audiofeat.audio.recording import why_missing
from audiofeat.errors import AudioError

logger = logging.getLogger(__name__)

# Films, which are read only when they are named, and what may be samples with no header.
_DOUBTFUL_SUFFIXES = {".raw", ".pcm", ".mov", ".mkv", ".avi", ".wmv", ".mts", ".m4v", ".mpg", ".flv"}
_DOCUMENT_SUFFIXES = {*mimetypes.types_map, ".md", ".log", ".yaml", ".xlsx", ".lock"}
# What archivers, file servers and Windows leave beside the user's files.
_STRAY_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
# A lossy codec delays and pads the sound by up to this many seconds.
_CODEC_SLACK = 0.3
_COMPARED_SECONDS, _COMPARED_RATE, _LIKENESS = 3, 8000, 0.8


def find_audio(folder: StrPath) -> list[Path]:
    """Every recording at any depth below `folder`, sorted. Links are followed, except back up the tree.

    What may hold recordings but cannot be read, such as a broken link, is there too, and `probe` of it says why.
    """
    try:
        found = sorted(_below(Path(folder), frozenset()))
    except OSError as error:
        raise AudioError(f"{folder}: cannot list this folder ({why_missing(folder, error)})") from error
    if others := [path for path in found if path.suffix.lower() in _DOUBTFUL_SUFFIXES]:
        logger.warning("Left out %d file(s) of video or with no header, such as %s.", len(others), others[0])
    converted = {path.stem for path in found if is_audio(path)}
    return without_copies(
        path
        for path in found
        if path.suffix.lower() not in _DOUBTFUL_SUFFIXES
        and not (path.suffix.lower() in RECORDERS_SUFFIXES and path.stem in converted)
    )


def _below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _STRAY_FOLDERS:
                continue
            path = folder / entry.name
            suffix = path.suffix.lower()
            is_recording = is_audio(path) or suffix in RECORDERS_SUFFIXES or suffix in _DOUBTFUL_SUFFIXES
            try:
                if entry.is_symlink():
                    entry.stat()
                if entry.is_dir():
                    yield from _below(path, ancestors | {real})
                elif is_recording:
                    yield path
            except OSError:
                if is_recording or suffix not in _DOCUMENT_SUFFIXES:
                    yield path


def without_copies(paths: Iterable[Path]) -> list[Path]:
    """These files in their order, but only the best of those that have one name, length and sound.

    Copies have the same length to 0.3 s and the same sound in their first 3 s. They lie in one folder, or in folders
    named for their formats, such as `wav/` and `flac/`. The lossless one is kept, then the faster one, then the WAV.
    """
    paths = list(paths)
    namesakes: dict[tuple[str, ...], list[Path]] = {}
    for path in dict.fromkeys(paths):
        # As with a.wav and a.wav.flac, wav/a.wav and flac/a.flac, and a triggered file and its expansion.
        stem = re.sub(r"(?<=\d)t$", "", (Path(path.stem).stem if is_audio(path.stem) else path.stem).lower())
        folders = (part for part in path.parts[:-1] if f".{part}".lower() != path.suffix.lower())
        namesakes.setdefault((*folders, stem), []).append(path)
    copies = set()
    for group in (sorted(group, key=_rank) for group in namesakes.values() if len(group) > 1):
        copies |= {path for at, path in enumerate(group) if any(_sound_alike(path, best) for best in group[:at])}
    if copies:
        logger.warning("Left out %d file(s) that are converted copies of others, such as %s.", len(copies), min(copies))
    return [path for path in paths if path not in copies]


def _rank(path: Path) -> tuple[bool, int, bool]:
    """Lossless first, then the faster, then the WAV, which keeps what its recorder wrote in it."""
    try:
        rate = probe(path).sample_rate
    except AudioError:
        rate = 0
    return path.suffix.lower() not in LOSSLESS_SUFFIXES, -rate, path.suffix.lower() != ".wav"


def _sound_alike(*paths: Path) -> bool:
    try:
        infos = [probe(path) for path in paths]
        if abs(infos[0].seconds - infos[1].seconds) > _CODEC_SLACK:
            return False
        rate = min(_COMPARED_RATE, *(info.sample_rate for info in infos))
        first, second = (read_audio(path, rate, end=_COMPARED_SECONDS).astype(float) for path in paths)
    except AudioError:
        return False
    size, lag = 2 ** (len(first) + len(second)).bit_length(), round(_CODEC_SLACK * rate)
    products = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    best = np.roll(products, lag)[: 2 * lag].max()
    return first.any() == second.any() and best >= _LIKENESS * np.linalg.norm(first) * np.linalg.norm(second)
