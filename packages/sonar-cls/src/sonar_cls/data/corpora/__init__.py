"""From a folder or a CSV, as users have it, to a manifest. A new corpus is one module and one line in `CORPORA`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import get_args

import audiofeat
from petl_methods import InputError

from sonar_cls.data.corpora import csv_manifest, deepship, folders, groups, shipsear, simulated, vtuad
from sonar_cls.data.corpora.layout import AudioFile, Corpus, Listing, Subfolders
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Manifest, portable

CORPORA: tuple[Corpus, ...] = (
    simulated.CORPUS,
    vtuad.CORPUS,
    deepship.CORPUS,
    shipsear.CORPUS,
)


def read_corpus(
    data: str | Path,
    *,
    subfolders: Subfolders = "recording",
    group_by: str | None = None,
    group_column: str | None = None,
) -> Manifest:
    """The manifest of a known corpus, a folder of class folders, or a CSV. Nothing is written there.

    Args:
        data: The folder or the CSV.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
        group_by: A regular expression. Its match in a file's name, or its first capture group, is the file's group.
        group_column: The CSV's column that holds the groups.
    """
    if subfolders not in get_args(Subfolders):
        raise InputError(f"subfolders is {subfolders!r}; choose recording, vessel or ignore.")
    if group_by is not None and group_column is not None:
        raise InputError("`group_by` and `group_column` both say which files belong together. Give one.")
    pattern = None if group_by is None else groups.compile_group_by(group_by)
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{data} does not exist. Give a corpus folder, a folder of class folders, or a CSV.")
    if path.is_dir():
        if group_column is not None:
            raise InputError(f"`group_column` is for a CSV, and {data} is a folder. `group_by` reads the files' names.")
        manifest = _read_folder(_list_audio(path.resolve(), subfolders))
    elif audiofeat.is_audio(path):
        raise InputError(f"{data} is one audio file. Give a folder of class folders, or a CSV of paths and labels.")
    else:
        manifest = csv_manifest.read(path, group_column)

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
