"""A manifest's cached segments, with what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import audiofeat
import numpy as np
from petl_methods import InputError

from sonar_cls.corpora.manifest import Entry, Manifest
from sonar_cls.metrics.predictions import Predictions
from sonar_cls.settings import TrainSettings, feature_settings
from sonar_cls.splits.splitting import Split


@dataclass(frozen=True)
class Segments:
    """`groups` has an item per entry of the manifest; `labels`, (segments,), indexes `classes`."""

    features: audiofeat.Features
    entries: Sequence[Entry]
    groups: Sequence[str]
    classes: tuple[str, ...]
    labels: np.ndarray

    @classmethod
    def cut(
        cls,
        manifest: Manifest,
        groups: Sequence[str],
        classes: tuple[str, ...],
        settings: TrainSettings,
        progress: bool,
    ) -> "Segments":
        clips = [audiofeat.Clip(entry.path, entry.start, entry.end) for entry in manifest.entries]
        features = audiofeat.cached_features(
            clips, feature_settings(settings), progress=progress, skip_unreadable=settings.skip_unreadable
        )
        index = {label: position for position, label in enumerate(classes)}
        labels = np.array([index[entry.label] for entry in manifest.entries])[features.clip_index]
        return cls(features, manifest.entries, groups, classes, labels)

    @property
    def notes(self) -> list[str]:
        return [f"Skipped {reason}" for reason in dict.fromkeys(self.features.skipped.values())]

    def rows_by_part(self, split: Split) -> dict[str, np.ndarray]:
        """The segments of train, validation and test; an error if skipped files have emptied what is needed."""
        rows = {
            part: np.flatnonzero(np.array([each == part for each in split.parts])[self.features.clip_index])
            for part in ("train", "validation", "test")
        }
        if empty := [part for part in rows if not len(rows[part])]:
            raise InputError(f"no file of the {empty[0]} part can be read. Mend or remove the skipped files.")
        if unheard := np.setdiff1d(range(len(self.classes)), self.labels[rows["train"]]).tolist():
            raise InputError(
                f'no readable file of class "{self.classes[unheard[0]]}" is in the train part. '
                "Mend or remove the skipped files, or leave the class out."
            )
        return rows

    def predictions(self, rows: np.ndarray, probabilities: np.ndarray) -> Predictions:
        clips = self.features.clip_index[rows]
        return Predictions(
            classes=np.array(self.classes),
            probabilities=probabilities,
            labels=self.labels[rows],
            names=np.array([self.entries[clip].name for clip in clips]),
            starts=self.features.start_seconds[rows],
            recordings=np.array([self.entries[clip].recording for clip in clips]),
            groups=np.array([self.groups[clip] for clip in clips]),
        )
