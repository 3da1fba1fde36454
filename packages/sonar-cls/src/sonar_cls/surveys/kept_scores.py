"""Each recording's window scores, kept so that neither a repeat nor another threshold runs the model again."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import claim, replacing

from sonar_cls.models.window_scores import WindowScores

FOLDER = "window_scores"
FORMAT_VERSION = 1
_SAMPLED_BYTES = 2**14
# A file's scores, or why it has none.
Outcome = WindowScores | str


def key_of(file: Path) -> str:
    """The same wherever its disk is mounted, and different once it has changed.

    Synchronised recorders write files of one name, size and time, so some of the content counts too.
    """
    status = file.stat()
    digest = hashlib.sha256(os.fsencode(f"{file.name} {status.st_size} {status.st_mtime_ns}"))
    if file.is_file():
        with file.open("rb") as opened:
            for place in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
                opened.seek(place)
                digest.update(opened.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:24]


class KeptScores:
    """A folder that any number of processes share. `model` is all that decides the scores, the audio aside."""

    def __init__(self, parent: Path, model: Mapping[str, object]) -> None:
        self.folder = parent / FOLDER / hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()[:16]
        self.computed = 0

    def of_each(self, keys: Mapping[Path, str], compute: Callable[[Path], Outcome]) -> Iterator[tuple[Path, Outcome]]:
        """Files that another process is working on come last, and are taken over if it has died."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # The loop reaches what is appended.
        queue = [(file, False) for file in keys]
        for file, waits in queue:
            path = self.folder / f"{keys[file]}.npz"
            outcome: Outcome | None = _load(path)
            if outcome is None:
                with ExitStack() as held:
                    try:
                        held.enter_context(claim(path, overwrite=True, wait=waits))
                    except InputError:
                        if waits:
                            raise
                        queue.append((file, True))
                        continue
                    outcome = _load(path) or self._made(path, file, compute)
            yield file, outcome

    def _made(self, path: Path, file: Path, compute: Callable[[Path], Outcome]) -> Outcome:
        """A failure is not kept, since its cause may pass."""
        if isinstance(scores := compute(file), str):
            return scores
        with replacing(path) as temporary:
            np.savez(
                temporary,
                format_version=FORMAT_VERSION,
                name=file.name,
                logits=scores.logits,
                seconds=scores.seconds,
                sample_rate=scores.sample_rate,
                notes=np.array(scores.notes, str),
            )
        self.computed += 1
        return scores


def _load(path: Path) -> WindowScores | None:
    """None if it is missing or damaged, and so is to be computed."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            if stored["format_version"] <= FORMAT_VERSION:
                notes = tuple(stored["notes"].tolist())
                return WindowScores(stored["logits"], float(stored["seconds"]), int(stored["sample_rate"]), notes)
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
    raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls, or choose an `out` in another folder.")
