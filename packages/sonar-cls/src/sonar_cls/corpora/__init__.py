"""From a folder or a CSV, as users have it, to a manifest. A new corpus is one module and one line in `CORPORA`."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import get_args

import audiofeat
from petl_methods import InputError

from sonar_cls.corpora import csv_manifest, deepship, folders, shipsear, simulated, vtuad
from sonar_cls.corpora.layout import AudioFile, Corpus, Listing, Subfolders
from sonar_cls.corpora.manifest import MAX_ENTRIES, Manifest, portable
from sonar_cls.wording import counted, some

CORPORA: tuple[Corpus, ...] = (
    simulated.CORPUS,
    vtuad.CORPUS,
    deepship.CORPUS,
    shipsear.CORPUS,
)


def read_corpus(data: str | Path, *, subfolders: Subfolders = "recording") -> Manifest:
    """The manifest of a known corpus, a folder of class folders, or a CSV. Nothing is written there.

    Args:
        data: The folder or the CSV.
        subfolders: What a folder inside a class folder holds: one recording, one vessel, or unrelated files.
    """
    if subfolders not in get_args(Subfolders):
        raise InputError(f"subfolders is {subfolders!r}; choose recording, vessel or ignore.")
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{data} does not exist. Give a corpus folder, a folder of class folders, or a CSV.")
    if path.is_dir():
        manifest = _read_folder(_list_audio(path.resolve(), subfolders))
    elif audiofeat.is_audio(path):
        raise InputError(f"{data} is one audio file. Give a folder of class folders, or a CSV of paths and labels.")
    else:
        manifest = csv_manifest.read(path)

    notes = [*manifest.notes, *_grouping_notes(manifest)]
    if subfolders != "recording" and manifest.corpus != "folders":
        notes.append(f'The choice of "{subfolders}" for subfolders applies only to class folders, and was not used.')
    entries = sorted(manifest.entries, key=lambda entry: (entry.name, entry.span, entry.split or ""))
    return replace(manifest, entries=tuple(entries), notes=tuple(notes))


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


def _grouping_notes(manifest: Manifest) -> list[str]:
    labels_of: dict[str, set[str]] = defaultdict(set)
    for entry in manifest.entries:
        if entry.vessel is not None:
            labels_of[entry.vessel].add(entry.label)
    notes = []
    if labels_of and (unknown := {entry.recording for entry in manifest.entries if entry.vessel is None}):
        recordings = len({entry.recording for entry in manifest.entries})
        notes.append(
            f"No vessel is known for {len(unknown):,} of {counted(recordings, 'recording')}; each is its own group."
        )
    if shared := sorted(vessel for vessel, labels in labels_of.items() if len(labels) > 1):
        notes.append(f"Vessels named under more than one class, each taken as one vessel: {some(shared)}.")
    return notes
