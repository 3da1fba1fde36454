"""95% limits for a sum of shares, each measured on a sample of its own.

A limit is the farthest sum that a test of fit does not reject, with the shares moved to where they are likeliest under
that sum. So a band of scores in which every verdict agreed still adds its doubt, which a variance would miss.
"""

import numpy as np

# Chi-squared with one degree of freedom, at 95%.
_CRITICAL = 3.8415
_STEPS, _TINY = 22, 1e-12


def highest_sum(row: np.ndarray, sizes: np.ndarray, shares: np.ndarray, trials: np.ndarray, rows: int) -> np.ndarray:
    """(rows,) the upper limit of each row's sum of `sizes` times true shares. The other arrays are (bands,)."""
    used, row = np.unique(row, return_inverse=True)
    low, high = np.full(len(used), -25.0), np.full(len(used), 10.0)
    for _ in range(_STEPS):
        middle = (low + high) / 2
        pull = np.exp(middle)[row] * sizes / trials
        moved = ((pull - 1 + np.sqrt((pull - 1) ** 2 + 4 * pull * shares)) / (2 * pull)).clip(_TINY, 1 - _TINY)
        is_rejected = _misfit(row, shares, moved, trials) > _CRITICAL
        low, high = np.where(is_rejected, low, middle), np.where(is_rejected, middle, high)
    return np.bincount(used[row], sizes * moved, rows)


def _misfit(row: np.ndarray, shares: np.ndarray, moved: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The smaller of two statistics, since each alone rejects too readily at one end.

    The likelihood ratio does so where no call was seen, and Cressie and Read's (of power 1/2) where one or two were.
    """
    seen, expected = np.stack([shares, 1 - shares]).clip(_TINY), np.stack([moved, 1 - moved])
    ratio = 2 * (seen * np.log(seen / expected)).sum(axis=0)
    power = 8 / 3 * ((seen * np.sqrt(seen / expected)).sum(axis=0) - 1)
    return np.minimum(np.bincount(row, trials * ratio), np.bincount(row, trials * power))
