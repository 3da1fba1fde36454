"""The files that a user asks to have captioned, and what each is called in the output."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from audiofeat import find_audio
from petl_methods.errors import InputError


def named_files(paths: Sequence[str], embeddings: bool) -> dict[str, Path]:
    """Each file once, by its name or its path below the folder given; by its whole path where two would share that."""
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
    uses = Counter(name for name, _ in found.values())
    return {name if uses[name] == 1 else file.as_posix(): file for name, file in found.values()}
