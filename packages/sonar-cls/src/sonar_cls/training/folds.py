"""Cross-validation within the data that a run may learn from, and a fair sample of that data."""

import zlib
from collections import Counter, defaultdict

import numpy as np
from petl_methods import InputError

from sonar_cls.data.splits.stratify import deal
from sonar_cls.training.segments import Segments

FOLDS = 5
_STRETCHES_PER_ENTRY = 5


def cross_validation(
    segments: Segments, rows: np.ndarray, seed: int, classes: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, str]:
    """The fold of each of `rows`, and what is held out whole: the largest unit of which most `classes` have several."""
    entries, index = segments.entries, segments.entry_index[rows]
    holds = (segments.targets[rows] == 1).numpy()[:, classes]
    first, count = np.searchsorted(index, index), np.bincount(index)[index]
    pieces = (np.arange(len(rows)) - first) * _STRETCHES_PER_ENTRY // count
    units = {
        "groups": np.array(segments.groups)[index],
        "recordings": np.array([entry.recording for entry in entries])[index],
        "stretches of time": np.char.add(np.array([f"{entry.title} " for entry in entries])[index], pieces.astype(str)),
    }
    if not any(entry.vessel for entry in entries):
        del units["groups"]
    for noun, of_row in units.items():
        names, unit = np.unique(of_row, return_inverse=True)
        counts = np.stack([np.bincount(unit, column, len(names)) for column in (*holds.T, ~holds.any(axis=1))], axis=1)
        found = counts[:, :-1][:, counts[:, :-1].any(axis=0)]
        if (
            np.median(found.max(axis=0) / found.sum(axis=0)) <= segments.objective.largest_share
            or noun == "stretches of time"
        ):
            break
    held = {
        str(name): Counter({str(column): int(row[column]) for column in np.flatnonzero(row)})
        for name, row in zip(names, counts, strict=True)
    }
    folds = min(FOLDS, len(names))
    dealt = deal(held, [1 / folds] * folds, seed)
    return np.unique([dealt[str(name)] for name in names], return_inverse=True)[1][unit], noun


def confined_classes(segments: Segments, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The indices of the classes that one fold holds all of, so that the model that scores it has heard none."""
    holds = (segments.targets[rows] == 1).numpy()
    return np.flatnonzero([len(np.unique(folds[column])) == 1 for column in holds.T])


class TooFewEventsError(InputError):
    """No fold can be held out to choose a tuning's epoch by."""


def validation_fold(segments: Segments, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A mask of `rows`: the first fold that holds an event, and leaves some of every class to learn from."""
    holds = (segments.targets[rows] == 1).numpy()
    for fold in np.unique(folds):
        if holds[folds == fold].any() and holds[folds != fold].any(axis=0).all():
            return np.asarray(folds == fold)
    raise TooFewEventsError(
        "there are too few labelled sounds to validate a tuning on some and train it on the rest. "
        "Add more, or leave `method` out."
    )


def fair_sample(segments: Segments, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `rows` of up to `size` usable segments, and how many segments each one stands for.

    Rare classes are taken whole before common ones are thinned, and background gets at least half. A segment is picked
    by its name and time, so that another split picks mostly the same ones, whose embeddings are then stored.
    """
    usable = np.flatnonzero(segments.is_usable[rows])
    holds = (segments.targets[rows[usable]] == 1).numpy()
    rarest = np.where(holds.any(axis=1), np.where(holds, holds.sum(axis=0), np.inf).argmin(axis=1), -1)
    strata = defaultdict(list)
    for position, stratum in zip(usable.tolist(), rarest.tolist(), strict=True):
        strata[stratum].append(position)

    def lot(position: int) -> int:
        row = rows[position]
        text = f"{segments.entries[segments.entry_index[row]].name} {segments.starts[row]:.3f}"
        return zlib.crc32(text.encode()) * 2654435761 % 2**32

    background = strata.pop(-1, [])
    left, picked = size - min(len(background), size // 2), dict[int, float]()
    for turn, members in enumerate(sorted(strata.values(), key=len)):
        taken = sorted(members, key=lot)[: max(2, left // (len(strata) - turn))]
        picked |= dict.fromkeys(taken, len(members) / len(taken))
        left -= len(taken)
    if taken := sorted(background, key=lot)[: max(size // 2, size - len(picked))]:
        picked |= dict.fromkeys(taken, len(background) / len(taken))
    return np.array(sorted(picked)), np.array([picked[position] for position in sorted(picked)])
