"""The random order in which detections are judged. However far a reviewer gets, what lies behind is a random sample.

The order follows from the detections themselves, so nothing has to record what was drawn. The score is part of what
is hashed. A detector that was trained again therefore has a new order, and is never judged by the sample that it
learnt from.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from petl_methods import InputError

from sonar_cls.data.annotations.namesakes import stem_of
from sonar_cls.results.counts.detections import Detections
from sonar_cls.results.counts.periods import numbered

# Users' samples are found again by this order. A change to anything in this file that moves it loses them.
DESIGN_VERSION = 1
# Verdicts in proportion to this power of the detections make the sum of the intervals' widths the least.
_SHARE_POWER = 2 / 3
# Weak detections are many, and mostly false, so they are drawn down to half as often. The surest are not spared, since
# at a new site they too can be false.
_WEAK, _DOUBTFUL = 0.125, 0.5


@dataclass(frozen=True)
class Design:
    """Each detection's place in the sample, as (n,) arrays.

    Attributes:
        turn: From 0 to 1. Detections are drawn in its order.
        last_turn: The turn by which all of its day are drawn.
        rate: How readily it is drawn, next to the mean of its day.
    """

    turn: np.ndarray
    last_turn: np.ndarray
    rate: np.ndarray

    def stands_for(self, indices: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """How many undrawn detections each of these stands for, in a sample that was drawn as far as turn `depth`."""
        left = (1 - depth / self.last_turn[indices]).clip(1e-4, 1 - 1e-12) ** self.rate[indices]
        return np.asarray(left / (1 - left))


_designs: WeakKeyDictionary[Detections, Design] = WeakKeyDictionary()


def sample_order(detections: Detections, size: int) -> np.ndarray:
    """The indices of the first `size` detections to judge, in order. A larger size only adds to the end."""
    if size < 1:
        raise InputError(f"A sample needs a size of 1 or more, not {size}.")
    turn = design_of(detections).turn
    first = np.argpartition(turn, size)[:size] if size < len(turn) else np.arange(len(turn))
    return first[np.argsort(turn[first], kind="stable")]


def design_of(detections: Detections) -> Design:
    """Days take turns, each as often as its share. Within a day, detections come in the order of their lots."""
    if detections not in _designs:
        _designs[detections] = _design(detections, hashes_of(detections))
    return _designs[detections]


def _design(detections: Detections, hashes: np.ndarray) -> Design:
    if not len(detections):
        return Design(*np.empty((3, 0)))
    day, rate = detections.day, np.sqrt(np.nan_to_num(detections.score).clip(_WEAK, _DOUBTFUL))
    lots = -np.log(_uniform(hashes)) / rate
    order = np.argsort(day + lots / (1 + lots.max()))
    sizes, masses = np.bincount(day), np.bincount(day, rate)
    firsts = sizes.cumsum() - sizes
    place = np.empty(len(day))
    place[order] = np.arange(len(day)) - np.repeat(firsts, sizes)

    site, shares = numbered(detections.site[order[firsts]])[1], masses**_SHARE_POWER
    shares *= (np.bincount(site, masses) ** _SHARE_POWER / np.bincount(site, shares))[site]
    shares *= (sizes / shares).max()
    # A random start, so that where days outnumber verdicts each still has its chance.
    starts = _uniform(_mixed(hashes[order[firsts]]))
    return Design((place + starts[day]) / shares[day], (sizes / shares)[day], rate * (sizes / masses)[day])


def hashes_of(detections: Detections) -> np.ndarray:
    """(n,) the same wherever a recording lies, and whatever else its table holds."""
    hashes = _of_text(stem_of(each.path) for each in detections.recordings)[detections.recording]
    hashes = _mixed(hashes) ^ _of_text(label.casefold() for label in detections.classes)[detections.label]
    for values, steps in ((detections.start, 1e3), (detections.end, 1e3), (detections.score, 1e6)):
        whole = np.rint(np.nan_to_num(values.astype(float)).clip(-1e12, 1e12) * steps).astype(np.int64)
        hashes = _mixed(hashes) ^ whole.view(np.uint64)
    return _mixed(hashes)


def _of_text(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(values: np.ndarray) -> np.ndarray:
    """One step of SplitMix64. NumPy's own generators may change from one version to the next."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _uniform(hashes: np.ndarray) -> np.ndarray:
    return ((hashes >> np.uint64(12)) + 0.5) / 2.0**52
