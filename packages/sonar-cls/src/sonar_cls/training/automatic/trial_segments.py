"""The segments on which candidates are compared: a fair sample of the train and validation parts."""

from dataclasses import dataclass

import audiofeat
import numpy as np

from sonar_cls.training.folds import cross_validation, fair_sample
from sonar_cls.training.segments import Segments

_FEWEST_UNITS = 8
_SEGMENTS_PER_STRETCH = 4


@dataclass(frozen=True)
class TrialSegments:
    """Each attribute has an item per segment.

    Attributes:
        folds: Its fold.
        held_out: What the folds hold out whole, in words.
        stands_for: How many of the corpus's segments it stands for.
    """

    segments: Segments
    folds: np.ndarray
    held_out: str
    stands_for: np.ndarray

    @classmethod
    def of(cls, planned: Segments, size: int, seed: int) -> "TrialSegments":
        everything = np.arange(len(planned))
        folds, held_out = cross_validation(planned, everything, seed)
        picked, stands_for = fair_sample(planned, everything, size)
        return cls(planned.subset(picked), folds[picked], held_out, stands_for)

    def without(self, positions: list[int]) -> "TrialSegments":
        kept = np.delete(np.arange(len(self.segments)), positions)
        return TrialSegments(self.segments.subset(kept), self.folds[kept], self.held_out, self.stands_for[kept])

    @property
    def clips(self) -> list[audiofeat.Clip]:
        return self.segments.as_clips()

    @property
    def units(self) -> np.ndarray:
        return independent_units(self.segments)


def independent_units(segments: Segments) -> np.ndarray:
    """For each segment, the number of what it errs together with: its group or, where those are few, its neighbours."""
    groups = np.unique(np.array(segments.groups)[segments.entry_index], return_inverse=True)[1]
    if groups.max() + 1 >= _FEWEST_UNITS:
        return groups
    stretches = np.c_[segments.entry_index, segments.starts // (_SEGMENTS_PER_STRETCH * segments.seconds)]
    return np.unique(stretches, axis=0, return_inverse=True)[1].ravel()
