"""From a folder or a CSV, as users have it, to a manifest. A new corpus is one module and one line in `CORPORA`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora import csv_manifest, deepship, folders, groups, shipsear, simulated, vtuad
from sonar_cls.data.corpora.joining import joined
from sonar_cls.data.corpora.layout import AudioFile, Corpus, Listing, Subfolders
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Manifest, portable
from sonar_cls.paths import Paths, paths_of
from sonar_cls.wording import some

CORPORA: tuple[Corpus, ...] = (
    simulated.CORPUS,
    vtuad.CORPUS,
    deepship.CORPUS,
    shipsear.CORPUS,
)


def read_corpus(
    data: Paths,
    *,
    subfolders: Subfolders = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
) -> Manifest:
    """The manifest of a known corpus, a folder of class folders, or a CSV. Nothing is written there.

    Args:
        data: The folder or the CSV, or several of them, or several class folders.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that holds the groups.
    """
    if subfolders not in get_args(Subfolders):
        raise InputError(f"subfolders is {subfolders!r}; choose recording, vessel or ignore.")
    if group_by is not None and group_column is not None:
        raise InputError("`group_by` and `group_column` both say which files belong together. Give one.")
    pattern = None if group_by is None else groups.compile_group_by(group_by)
    paths = [path.expanduser() for path in dict.fromkeys(paths_of(data))]
    if absent := [str(path) for path in paths if not path.exists()]:
        raise InputError(f"{some(absent)} does not exist. Give a corpus folder, a folder of class folders, or a CSV.")
    if group_column is not None and all(path.is_dir() for path in paths):
        raise InputError(f"`group_column` is for a CSV, and {paths[0]} is a folder. `group_by` reads the files' names.")
    if len(paths) > 1 and all(map(_is_class_folder, paths)):
        manifest = _read_class_folders([path.resolve() for path in paths], subfolders)
    else:
        manifest = joined([_read(path, subfolders, group_column) for path in paths])
    entries = sorted(manifest.entries, key=lambda entry: (entry.name, entry.span, entry.split or ""))
    manifest = replace(manifest, entries=tuple(entries))
    if pattern:
        manifest = groups.grouped_by(manifest, pattern)
    notes = [*manifest.notes, *groups.grouping_notes(manifest)]
    if subfolders != "recording" and manifest.corpus != "folders":
        notes.append(f'The choice of "{subfolders}" for subfolders applies only to class folders, and was not used.')
    return replace(manifest, notes=tuple(notes))


def corpus_of(manifest: Manifest) -> Corpus:
    """The rules for naming files in a manifest's corpus."""
    return next((corpus for corpus in CORPORA if corpus.name == manifest.corpus), folders.CORPUS)


def _read(path: Path, subfolders: Subfolders, group_column: str | None) -> Manifest:
    if path.is_dir():
        return _read_folder(_list_audio(path.resolve(), subfolders))
    if audiofeat.is_audio(path):
        raise InputError(f"{path} is one audio file. Give a folder of class folders, or a CSV of paths and labels.")
    return csv_manifest.read(path, group_column)


def _is_class_folder(path: Path) -> bool:
    """It has audio, and all of it directly inside."""
    return path.is_dir() and {file.parent for file in audiofeat.find_audio(path)} == {path}


def _read_class_folders(paths: Sequence[Path], subfolders: Subfolders) -> Manifest:
    listed = ((portable(path.name), _list_audio(path, subfolders)) for path in paths)
    files = [AudioFile(file.path, (label, *file.steps)) for label, listing in listed for file in listing.files]
    if len({file.name for file in files}) < len(files):
        raise InputError("Class folders of one name hold files of one name. Give the folders above them instead.")
    return replace(folders.read(Listing(paths[0].parent, files, subfolders)), notes=())


def _list_audio(root: Path, subfolders: Subfolders) -> Listing:
    paths = audiofeat.find_audio(root)
    if not paths:
        raise InputError(f"{root} holds no audio files. Give a folder of class folders, or a CSV of paths and labels.")
    if len(paths) > MAX_ENTRIES:
        raise InputError(f"{root} holds {len(paths):,} audio files; the limit is {MAX_ENTRIES:,}.")
    depth = len(root.parts)
    files = [AudioFile(os.fspath(path), tuple(map(portable, path.parts[depth:]))) for path in paths]
    return Listing(root, files, subfolders)


def _read_folder(listing: Listing) -> Manifest:
    inner: Listing | None = listing
    while inner:
        for corpus in CORPORA:
            if corpus.recognises(inner):
                return corpus.read(inner)
        inner = inner.unwrapped()
    # Class folders are never unwrapped: the recordings of a lone class would pass for classes.
    return folders.read(listing)
