"""Each recording's scores on disk, so that neither a repeat nor another threshold runs the model again."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import replacing

from sonar_cls.models.kept import Shelf
from sonar_cls.models.window_scores import Peaks, Scores, WindowScores
from sonar_cls.surveys import migrations

FOLDER = "window_scores"
FORMAT_VERSION = 2


class KeptScores:
    """The scores of one `recipe`, below a survey's `parent`. With None they are in the cache, or in any survey."""

    def __init__(self, parent: Path | None, recipe: Mapping[str, object], kind: type[Scores] | None = None) -> None:
        """`kind` is for scores that are not a model's."""
        self.parent, self._shelf, self._kind = parent, Shelf(FOLDER, recipe, parent), kind
        self.folder = self._shelf.folder
        if parent is not None:
            self._shelf.announce()

    def get(self, key: str, clip: audiofeat.Clip, shape: audiofeat.FeatureSettings) -> Scores | None:
        """None if they are missing or damaged, and so are to be computed."""
        for path in self._shelf.places(f"{key}.npz")[: None if self.parent is None else 1]:
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    stored: dict[str, Any] = {
                        name: array if array.ndim else array.item() for name, array in arrays.items()
                    }
                if (version := stored.pop("format_version")) == FORMAT_VERSION:
                    kind = self._kind or (Peaks if "peaks" in stored else WindowScores)
                    return kind(repairs=tuple(stored.pop("repairs").tolist()), **stored)
            except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
                continue
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer version. Upgrade sonar-cls, or move that folder.")
            if scores := migrations.window_scores(stored, clip, shape):
                self.put(key, scores)
                return scores
        return None

    def put(self, key: str, scores: Scores) -> None:
        arrays = {name: value for name, value in vars(scores).items() if value is not None}
        arrays["repairs"] = np.array(scores.repairs, str)
        with replacing(self.folder / f"{key}.npz") as temporary:
            np.savez(temporary, format_version=FORMAT_VERSION, **arrays)
