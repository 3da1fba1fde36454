"""Each recording's window scores on disk, so that neither a repeat nor another threshold runs the model again."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import replacing, write_json

from sonar_cls.models.window_scores import WindowScores
from sonar_cls.surveys import migrations

FOLDER = "window_scores"
FORMAT_VERSION = 2
_SAMPLED_BYTES = 2**14


def key_of(clip: audiofeat.Clip) -> str:
    """The same wherever its disk is mounted, and different once it has changed.

    Synchronised recorders write files of one name, size and time, so some of the content counts too.
    """
    file = Path(clip.path)
    status = file.stat()
    digest = hashlib.sha256(os.fsencode(f"{file.name} {status.st_size} {status.st_mtime_ns}"))
    if file.is_file():
        with file.open("rb") as opened:
            for place in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
                opened.seek(place)
                digest.update(opened.read(_SAMPLED_BYTES))
    if clip.start or clip.end is not None:
        digest.update(json.dumps([clip.start, clip.end, clip.within]).encode())
    return digest.hexdigest()[:24]


class KeptScores:
    """The scores of one `recipe`, below `parent`."""

    def __init__(self, parent: Path, recipe: Mapping[str, object]) -> None:
        name = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16]
        self.folder = parent / FOLDER / name
        self._signposts = audiofeat.cache_folder() / FOLDER / name
        self._others: list[Path] = []

    @classmethod
    def of_any_survey(cls, recipe: Mapping[str, object]) -> "KeptScores":
        """Keeps new scores in the cache, and finds those of the surveys that were made with this recipe."""
        kept = cls(audiofeat.cache_folder(), recipe)
        kept._others = [cls(Path(), recipe).folder]
        for signpost in kept.folder.glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                kept._others.append(Path(json.loads(signpost.read_bytes())["folder"]))
        return kept

    def announce(self) -> None:
        """Lets `of_any_survey` find these. A cache that cannot be written costs only time, later."""
        folder = str(self.folder.absolute())
        with suppress(OSError):
            name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
            write_json(self._signposts / f"{name}.json", {"format_version": 1, "folder": folder})

    def get(self, key: str, clip: audiofeat.Clip, shape: audiofeat.FeatureSettings) -> WindowScores | None:
        """None if they are missing or damaged, and so are to be computed."""
        for path in (folder / f"{key}.npz" for folder in (self.folder, *self._others)):
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    stored: dict[str, Any] = {
                        name: array if array.ndim else array.item() for name, array in arrays.items()
                    }
                if (version := stored.pop("format_version")) == FORMAT_VERSION:
                    return WindowScores(repairs=tuple(stored.pop("repairs").tolist()), **stored)
            except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
                continue
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls, or move that folder.")
            if scores := migrations.window_scores(stored, clip, shape):
                self.put(key, scores)
                return scores
        return None

    def put(self, key: str, scores: WindowScores) -> None:
        arrays = {each.name: getattr(scores, each.name) for each in fields(scores)}
        arrays["repairs"] = np.array(scores.repairs, str)
        with replacing(self.folder / f"{key}.npz") as temporary:
            np.savez(temporary, format_version=FORMAT_VERSION, **arrays)
