"""Dealing whole groups into parts, so that each part gets its share of every class."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence

_SHUFFLES = 30
# More than any move can gain in balance: a part without some class is worse than an uneven one.
_COST_OF_A_GAP = 1e3


def deal(
    groups: Mapping[str, Counter[str]], shares: Sequence[float], seed: int, fixed: Mapping[str, int] | None = None
) -> dict[str, int]:
    """The index of each group's part. Every part gets every class, where a way to do that is found.

    The result depends on the groups' names and the seed alone, not on their order or on a library's version.

    Args:
        groups: How many entries of each class each group holds.
        shares: The share of each class that each part should get; they sum to 1.
        seed: Another seed gives another deal.
        fixed: The parts of groups that already have one. The rest are dealt around them.
    """
    fixed = fixed or {}
    totals: Counter[str] = Counter()
    for counts in groups.values():
        for label, count in counts.items():
            totals[label] += count

    def oversize(name: str) -> float:
        share = max(count / totals[label] for label, count in groups[name].items())
        return share if share > min(shares) else 0.0

    for shuffle in range(_SHUFFLES):
        order = sorted(
            groups.keys() - fixed.keys(), key=lambda name: hashlib.sha256(f"{seed}/{shuffle}/{name}".encode()).digest()
        )
        if shuffle == 0:
            # A group too large for the smallest part goes first, while there is still room for it elsewhere.
            order.sort(key=oversize, reverse=True)
        tally = _Holdings(totals, shares)
        for name, part in fixed.items():
            tally.add(groups[name], part, 1)
        parts = {**fixed, **{name: tally.place(groups[name]) for name in order}}
        moved = True
        while moved:
            moved = False
            for name in reversed(order):
                before, parts[name] = parts[name], tally.move(groups[name], parts[name])
                moved |= before != parts[name]
        # Only groups that hold several classes can leave a gap that another order would fill.
        if all(held[label] for held in tally.held for label in totals) or max(map(len, groups.values())) == 1:
            break
    return parts


class _Holdings:
    """What each part holds. The cost of a deal is the squared error of every part's share of every class."""

    def __init__(self, totals: Counter[str], shares: Sequence[float]) -> None:
        self.totals, self.shares = totals, shares
        self.held: list[Counter[str]] = [Counter() for _ in shares]

    def place(self, counts: Counter[str]) -> int:
        part = min(range(len(self.shares)), key=lambda part: self._cost(counts, part, gap=0.0))
        self.add(counts, part, 1)
        return part

    def move(self, counts: Counter[str], part: int) -> int:
        self.add(counts, part, -1)
        costs = [self._cost(counts, other, gap=_COST_OF_A_GAP) for other in range(len(self.shares))]
        # The margin keeps rounding from moving a group to and fro between equally good parts.
        if min(costs) < costs[part] - 1e-12:
            part = costs.index(min(costs))
        self.add(counts, part, 1)
        return part

    def add(self, counts: Counter[str], part: int, sign: int) -> None:
        for label, count in counts.items():
            self.held[part][label] += sign * count

    def _cost(self, counts: Counter[str], part: int, gap: float) -> float:
        """The rise in cost from adding a group to a part, less a term that is the same for every part."""
        held, totals, share = self.held[part], self.totals, self.shares[part]
        return math.fsum(
            count / totals[label] * (held[label] / totals[label] - share) - (0.0 if held[label] else gap)
            for label, count in counts.items()
        )
