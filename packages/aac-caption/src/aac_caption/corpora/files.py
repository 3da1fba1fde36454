"""Finding each clip's file (its audio, or its precomputed embedding) in the folders that users keep."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from audiofeat import is_audio
from petl_methods import InputError

from aac_caption.corpora.manifest import SPLIT_NAMES, CaptionedClip, Manifest
from aac_caption.corpora.names import ClipNames, some, stem

logger = logging.getLogger(__name__)

Files = dict[tuple[str, str], Path]

# Deep enough for CLOTHO_v2.1/clotho_audio_files/development.
_SPLIT_FOLDER_DEPTH = 3
_FOLDER_NAMES = {**SPLIT_NAMES, "challenge": ("challenge", "test")}


def find_files(manifest: Manifest, root: Path, *, suffix: str | None = None) -> Files:
    """The file of each clip that has one, by `clip.key`.

    A file is looked for in `root` and `root/audio`, and then in the nearest folder named after the clip's split,
    up to three levels down.

    Args:
        manifest: The clips, as they were read (before any are held out).
        root: Where to look.
        suffix: Find files such as `dog.npy` or `dog.wav.npy` instead of audio.
    """
    splits_with = Counter(clip.name for clip in manifest)
    loose = _in_folder(root / "audio", manifest.clips, suffix) | _in_folder(root, manifest.clips, suffix)
    found = {key: file for key, file in loose.items() if splits_with[key[1]] == 1}
    level, searched = [root], [root / "audio"]
    for _ in range(_SPLIT_FOLDER_DEPTH + 1):
        found |= _in_split_folders(level, manifest, found, suffix)
        if len(found) == len(manifest):
            return found
        searched += level
        level = [Path(entry) for folder in level for entry in _entries(folder) if entry.is_dir()]
    _refuse_broken_links(searched, [clip for clip in manifest if clip.captions and clip.key not in found])
    if unclear := sorted({name for _, name in loose.keys() - found.keys()}):
        logger.warning(
            "%s: a name that is in several splits needs a file in each split's own folder: %s.",
            manifest.name,
            some(unclear),
        )
    return found


def _refuse_broken_links(folders: list[Path], missing: list[CaptionedClip]) -> None:
    """Clips on a drive that is unplugged must not pass for clips that the user never had."""
    wanted = {stem(part).lower() for clip in missing for part in re.split(r"[/\\]", clip.name)}
    wanted |= {name for split in {clip.split for clip in missing} for name in (*SPLIT_NAMES[split], "audio")}
    for link in (Path(entry) for folder in folders if missing for entry in _entries(folder) if entry.is_symlink()):
        if stem(link.name.removesuffix(".npy")).lower() in wanted and not link.exists():
            raise InputError(
                f"{link} is a link to {link.readlink()}, which is not there. Connect it, or remove the link."
            )


def _in_split_folders(folders: list[Path], manifest: Manifest, found: Files, suffix: str | None) -> Files:
    new: Files = {}
    for folder in folders:
        splits = [split for split, names in _FOLDER_NAMES.items() if folder.name.lower() in names]
        if not splits:
            continue
        for key, file in _in_folder(folder, [clip for clip in manifest if clip.split in splits], suffix).items():
            if key not in found and not new.setdefault(key, file).samefile(file):
                raise InputError(f"{key[1]!r} could be {new[key]} or {file}. Give the folder that holds the right one.")
    return new


def _in_folder(folder: Path, clips: Sequence[CaptionedClip], suffix: str | None) -> Files:
    entries = _entries(folder)
    listed = {entry.name for entry in entries if entry.is_file()}
    found: Files = {}
    for clip in clips if entries else ():
        path = clip.name.replace("\\", "/")
        for spelling in (path + suffix, stem(path) + suffix) if suffix else (path, path.strip()):
            # Path.is_file raises on a name too long for the file system.
            if spelling in listed or ("/" in spelling and os.path.isfile(folder / spelling)):  # noqa: PTH113
                found[clip.key] = folder / spelling
                listed.discard(spelling)
                break

    names = ClipNames(clips)
    for name in sorted(listed):
        if name.lower().endswith(suffix) if suffix else is_audio(folder / name):
            index = names.index(f"{folder}/{name[: -len(suffix)] if suffix else name}")
            if index is not None:
                found.setdefault(clips[index].key, folder / name)
    return found


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not (entry.name.startswith(".") and entry.is_dir())]
