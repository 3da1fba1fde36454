"""A model's probabilities for labelled segments, as a run stores them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from petl_methods.experiment.files import replacing, write_table


@dataclass(frozen=True)
class Predictions:
    """`probabilities` is (items, classes). All else but `classes` is (items,); `labels` indexes `classes`."""

    classes: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray
    names: np.ndarray
    starts: np.ndarray
    recordings: np.ndarray
    groups: np.ndarray

    def per_recording(self) -> "Predictions":
        """The mean over each recording's segments. One with stretches of several classes counts once for each."""
        recordings = np.unique(self.recordings, return_inverse=True)[1]
        keys = recordings * len(self.classes) + self.labels
        _, first, item, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        sums = np.zeros((len(first), len(self.classes)))
        np.add.at(sums, item, self.probabilities)
        picked = (column[first] for column in (self.labels, self.names, self.starts, self.recordings, self.groups))
        return Predictions(self.classes, sums / counts[:, None], *picked)

    @classmethod
    def pooled(cls, folds: Sequence["Predictions"]) -> "Predictions":
        columns = (np.concatenate([getattr(fold, field.name) for fold in folds]) for field in fields(cls)[1:])
        return cls(folds[0].classes, *columns)

    def write_csv(self, path: Path) -> None:
        classes = self.classes.tolist()
        columns = ["name", "start", "recording", "group", "label", "predicted", *(f"p_{name}" for name in classes)]
        known = zip(
            *(column.tolist() for column in (self.names, self.starts, self.recordings, self.groups)), strict=True
        )
        rows = (
            [*about, classes[label], classes[row.argmax()], *row.astype(float).round(6).tolist()]
            for about, label, row in zip(known, self.labels, self.probabilities, strict=True)
        )
        write_table(path, columns, rows)

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            np.savez_compressed(temporary, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Predictions":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**arrays)
