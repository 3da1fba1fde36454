"""The files that a user names: finding them, and what each is called in the output. Imports nothing heavy."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from audiofeat import find_audio, is_audio
from petl_methods import InputError
from petl_methods.experiment.files import FileNames, RunFolder, read_table

from aac_caption.corpora import read_corpus
from aac_caption.corpora.manifest import CaptionedClip, Manifest
from aac_caption.runs import TEST_CAPTIONS, reads_embeddings


def named_files(paths: Sequence[str], run: RunFolder, references: Manifest | None = None) -> dict[str, Path]:
    """Each file once, by its name or its path below the folder given; by its whole path where two would share that.

    A file of embeddings goes by the name of its clip in the references, or else in the corpus of the run.
    """
    embeddings = reads_embeddings(run)
    found: dict[Path, tuple[str, Path]] = {}
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            files = sorted(path.rglob("[!.]*.npy")) if embeddings else find_audio(path)
            if not files:
                raise InputError(f"{path} holds no {'.npy file, which this run reads' if embeddings else 'audio'}.")
        elif not (path.exists() or embeddings):  # A clip's name is enough to find its precomputed embeddings.
            raise InputError(f"{path} does not exist.")
        else:
            files = [path]
        for file in files:
            name = file.name if file is path else file.relative_to(path).as_posix()
            found.setdefault(file.absolute(), (name.removesuffix(".npy"), file))
    names = [name for name, _ in found.values()]
    if embeddings:
        names = _as_clips(names, references.clips if references else None, run)
    uses = Counter(names)
    return {
        name if uses[name] == 1 else file.as_posix(): file
        for name, (_, file) in zip(names, found.values(), strict=True)
    }


def _as_clips(names: list[str], clips: Sequence[CaptionedClip] | None, run: RunFolder) -> list[str]:
    """A name that no clip has gets the suffix that all the clips have, if they have one."""
    known = [(name, clip.name) for clip in clips for name in (clip.name, *clip.aliases)] if clips else _clips_of(run)
    index, suffixes = FileNames(known, is_audio), {Path(name).suffix if is_audio(name) else "" for _, name in known}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    matches = (index.matches(name) for name in names)
    return [
        match[0] if len(match) == 1 else name + ("" if is_audio(name) else suffix)
        for name, match in zip(names, matches, strict=True)
    ]


def _clips_of(run: RunFolder) -> list[tuple[str, str]]:
    """Each name or alias with its clip's name: in the run's corpus or, if that has moved, in its test captions."""
    with suppress(InputError):
        return [
            (name, clip.name)
            for clip in read_corpus(run.config()["data"], audio=False)
            for name in (clip.name, *clip.aliases)
        ]
    table = run.path / TEST_CAPTIONS
    return [(row["file_name"],) * 2 for row in read_table(table, ["file_name"]).rows] if table.is_file() else []
