"""Stretches of time as (n, 2) arrays of starts and ends."""

import numpy as np


def runs(flags: np.ndarray) -> np.ndarray:
    """The first index of each run of true values, and one past its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def union(spans: np.ndarray) -> np.ndarray:
    """The time that any of them covers, in order."""
    starts, ends = np.sort(spans, axis=0).T
    joins = np.flatnonzero(starts[1:] <= ends[:-1])
    return np.c_[np.delete(starts, joins + 1), np.delete(ends, joins)]


def covered(spans: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How much of the time from each start to its end lies in `spans`, which are in order and apart."""
    if not len(spans):
        return np.zeros(np.shape(starts))
    lengths = np.diff(spans, axis=1)
    so_far = (lengths.cumsum(axis=0) - lengths * [1, 0]).ravel()
    return np.interp(ends, spans.ravel(), so_far) - np.interp(starts, spans.ravel(), so_far)
