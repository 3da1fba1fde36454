"""Cross-validation within the data that a run may learn from, and a fair sample of that data."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from petl_methods import InputError

from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.data.splits.stratify import deal
from sonar_cls.training.segments import Segments

FOLDS = 5
STRETCHES = 5


def cross_validation(segments: Segments, rows: np.ndarray, seed: int, most: int = FOLDS) -> tuple[np.ndarray, str]:
    """The fold of each of `rows`, and what is held out whole."""
    holds = segments.targets[rows].numpy()
    return dealt_folds(segments.entries, segments.groups, segments.entry_index[rows], holds, seed, 0.999, most)


def dealt_folds(
    entries: Sequence[Entry],
    groups: Sequence[str],
    index: np.ndarray,
    holds: np.ndarray,
    seed: int,
    largest: float,
    most: int = FOLDS,
) -> tuple[np.ndarray, str]:
    """The fold of each row, and the unit that is held out whole, in words.

    That is the largest of which none has more than the `largest` share of a usual class. Rows are in order of time;
    `index` has the entry of each, and `holds` (rows, classes) how much of each class is in it.
    """
    first, count = np.searchsorted(index, index), np.bincount(index)[index]
    pieces = (np.arange(len(index)) - first) * STRETCHES // count
    units = {
        "groups": np.array(groups)[index],
        "recordings": np.array([entry.recording for entry in entries])[index],
        "stretches of time": np.char.add(np.array([f"{entry.title} " for entry in entries])[index], pieces.astype(str)),
    }
    if not any(entry.vessel for entry in entries):
        del units["groups"]
    for noun, of_row in units.items():
        names, unit = np.unique(of_row, return_inverse=True)
        counts = np.stack([np.bincount(unit, column, len(names)) for column in (*holds.T, ~holds.any(axis=1))], axis=1)
        found = counts[:, :-1][:, counts[:, :-1].any(axis=0)]
        if noun == "stretches of time" or np.median(found.max(axis=0) / found.sum(axis=0)) <= largest:
            break
    held = {
        str(name): Counter({str(column): int(row[column]) for column in np.flatnonzero(row)})
        for name, row in zip(names, counts, strict=True)
    }
    folds = min(most, len(names))
    dealt = deal(held, [1 / folds] * folds, seed)
    return np.unique([dealt[str(name)] for name in names], return_inverse=True)[1][unit], noun


class TooFewEventsError(InputError):
    """No fold can be held out to choose a tuning's epoch by."""


def validation_fold(holds: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A mask of rows: the first fold that `holds` some class, and leaves some of every class to learn from."""
    for fold in np.unique(folds):
        if holds[folds == fold].any() and holds[folds != fold].any(axis=0).all():
            return np.asarray(folds == fold)
    raise TooFewEventsError(
        "there are too few labelled sounds to validate a tuning on some and train it on the rest. "
        "Add more, or leave `method` out."
    )


def fair_sample(segments: Segments, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `rows` of up to `size` segments, and how many segments each one stands for.

    Rare classes are taken whole before common ones are thinned. A segment is picked by its name and time, so that
    another split picks mostly the same ones, whose embeddings are then stored.
    """
    strata = defaultdict(list)
    for position, stratum in enumerate(segments.targets[rows].argmax(dim=1).tolist()):
        strata[stratum].append(position)

    def lot(position: int) -> int:
        row = rows[position]
        text = f"{segments.entries[segments.entry_index[row]].name} {segments.starts[row]:.3f}"
        return zlib.crc32(text.encode()) * 2654435761 % 2**32

    left, picked = size, dict[int, float]()
    for turn, members in enumerate(sorted(strata.values(), key=len)):
        taken = sorted(members, key=lot)[: max(2, left // (len(strata) - turn))]
        picked |= dict.fromkeys(taken, len(members) / len(taken))
        left -= len(taken)
    return np.array(sorted(picked)), np.array([picked[position] for position in sorted(picked)])


def validation_note(folds: int, unit: str, in_turn: bool) -> str:
    held = "each is held out in turn. The final model learns from them all" if in_turn else "one is held out"
    return f"To check the model, the {unit} are dealt into {folds} sets, and {held}."
