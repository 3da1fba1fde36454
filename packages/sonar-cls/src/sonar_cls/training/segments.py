"""The segments of a manifest, with what is known of each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import audiofeat
import numpy as np
import torch
from petl_methods import InputError
from torch import Tensor

from sonar_cls.data.corpora.clips import surroundings
from sonar_cls.data.corpora.manifest import PARTS, Entry
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.silence import Silence
from sonar_cls.models.stored_rows import Stored
from sonar_cls.results.predictions import Predictions
from sonar_cls.wording import counted

_SILENCE_SAMPLE = 200


@dataclass(frozen=True)
class Segments:
    """Segments in the order of their entries, and of time within each.

    Attributes:
        entries: The manifest's.
        groups: The independent unit of each entry.
        entry_index: (segments,)
        starts: (segments,) in seconds.
        seconds: How long each lasts.
        notes: Sentences about the files that were skipped.
    """

    entries: Sequence[Entry]
    groups: Sequence[str]
    classes: tuple[str, ...]
    entry_index: np.ndarray
    starts: np.ndarray
    seconds: float
    notes: tuple[str, ...] = ()

    @classmethod
    def none_yet(cls, entries: Sequence[Entry], groups: Sequence[str], classes: tuple[str, ...]) -> "Segments":
        return cls(entries, groups, classes, np.empty(0, np.int64), np.empty(0), 0.0)

    def as_stored(self, stored: Stored, seconds: float) -> "Segments":
        """Those that the store made of the entries' clips."""
        notes = tuple(f"Skipped {reason}" for reason in dict.fromkeys(stored.skipped.values()))
        index, starts = stored.clip_index, stored.start_seconds
        return replace(self, entry_index=index, starts=starts, seconds=seconds, notes=notes)

    def as_planned(self, wanted: Sequence[bool], lengths: dict[str, float], seconds: float, hop: float) -> "Segments":
        """Those that cutting the `wanted` entries would give, worked out from their files' `lengths` alone."""
        starts = []
        for entry, is_wanted in zip(self.entries, wanted, strict=True):
            length = min(entry.span[1], lengths.get(entry.path, 0.0)) - entry.start
            count = 1 + max(0, math.floor((length - seconds) / hop + 1e-9)) if is_wanted and length > 0 else 0
            starts.append(entry.start + hop * np.arange(count))
        index = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
        return replace(self, entry_index=index, starts=np.concatenate(starts), seconds=seconds)

    def __len__(self) -> int:
        return len(self.starts)

    def subset(self, rows: np.ndarray) -> "Segments":
        return replace(self, entry_index=self.entry_index[rows], starts=self.starts[rows])

    def as_clips(self) -> list[audiofeat.Clip]:
        """One for each segment, so that no other audio is read."""
        bounds = surroundings(self.entries)
        return [
            audiofeat.Clip(entry.path, start, min(entry.span[1], start + self.seconds), bounds.get(index))
            for index, start in zip(self.entry_index.tolist(), self.starts.tolist(), strict=True)
            for entry in [self.entries[index]]
        ]

    def silence(self, rows: np.ndarray, shape: audiofeat.FeatureSettings) -> Silence:
        """What an even sample of these segments has of it."""
        return Silence.of(self.subset(rows[:: -(-len(rows) // _SILENCE_SAMPLE)]).as_clips(), shape)

    def by_entry(self) -> Iterator[tuple[int, slice]]:
        """Each entry that has segments, with their rows."""
        indices, firsts, counts = np.unique(self.entry_index, return_index=True, return_counts=True)
        return ((int(i), slice(first, first + count)) for i, first, count in zip(indices, firsts, counts, strict=True))

    @cached_property
    def targets(self) -> Tensor:
        """(segments, classes), with a 1 for each one's class."""
        labels = np.array([entry.label for entry in self.entries])[self.entry_index]
        return torch.from_numpy(labels[:, None] == np.array(self.classes)).float()

    def rows_by_part(self, split: Split, is_dead: np.ndarray) -> dict[str, np.ndarray]:
        """The live segments of train, validation and test; an error if skipped files have emptied what is needed."""
        parts = np.array([part or "" for part in split.parts])[self.entry_index]
        rows = {part: np.flatnonzero((parts == part) & ~is_dead) for part in PARTS}
        if empty := [part for part in PARTS if part in split.parts and not len(rows[part])]:
            raise InputError(f"no file of the {empty[0]} part can be read and has signal. Mend or remove those files.")
        if untrained := np.flatnonzero(~(self.targets[rows["train"]] == 1).any(dim=0).numpy()).tolist():
            raise InputError(
                f'no readable file with signal of class "{self.classes[untrained[0]]}" is in the train part. '
                "Mend or remove those files, or leave the class out."
            )
        return rows

    def predictions(self, rows: np.ndarray, probabilities: np.ndarray) -> Predictions:
        """Of segments that have one label each."""
        indices = self.entry_index[rows]
        return Predictions(
            classes=np.array(self.classes),
            probabilities=probabilities,
            labels=self.targets[rows].argmax(dim=1).numpy(),
            names=np.array([self.entries[index].name for index in indices]),
            starts=self.starts[rows],
            recordings=np.array([self.entries[index].recording for index in indices]),
            groups=np.array([self.groups[index] for index in indices]),
        )


def require_headers(entries: Sequence[Entry]) -> None:
    """Names every file that cannot be opened, before work that would be lost when they are met."""
    reasons = []
    for path in dict.fromkeys(entry.path for entry in entries):
        try:
            audiofeat.probe(path)
        except audiofeat.AudioError as error:
            reasons.append(str(error))
    refuse_unreadable(reasons)


def refuse_unreadable(reasons: Sequence[str]) -> None:
    if reasons:
        raise audiofeat.UnreadableFilesError(
            f"{counted(len(reasons), 'file')} cannot be used: {'; '.join(reasons)}. Mend, remove or skip them."
        )


def probed(entries: Sequence[Entry]) -> dict[str, audiofeat.AudioInfo]:
    """The header of each file that has one. The others are named, or refused, when the audio is read."""
    infos = {}
    for path in dict.fromkeys(entry.path for entry in entries):
        with suppress(audiofeat.AudioError):
            infos[path] = audiofeat.probe(path)
    if not infos:
        audiofeat.probe(entries[0].path)
    return infos
