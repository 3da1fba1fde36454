"""How well facts that are not the sound, such as the sample rate, predict the label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonar_cls.data.audits.sampling import Facts

TOGETHER = "together"
TITLES = {
    "sample_rate": "sample rate",
    "length": "length",
    "level": "level",
    "channels": "channel count",
    TOGETHER: "all four together",
}
# Of the way from chance to a perfect score.
_FAR_ABOVE = 0.25
# Of so many shuffles of the labels, at most so many may score as well. Six recordings each of two classes can do it.
_SHUFFLES, _LUCKY = 1000, 4
# A score this many deviations above the first shuffles' needs no more of them.
_FIRST_SHUFFLES, _BEYOND_DOUBT = 25, 8
# Steps finer than these are no cue to a model: 1 dB, and 2% of the length.
_LENGTH_STEP = 0.02


@dataclass(frozen=True)
class Shortcuts:
    """Balanced accuracy on the test part, of nearest neighbours in the other parts.

    Attributes:
        scores: By fact: "sample_rate", "length", "level", "channels" and "together".
        chance: What guessing scores.
        far_above_chance: The facts that score far above it, and do so too surely over all groups to be luck.
        clips: How many files or stretches were looked at.
        test_clips: How many of those are in the test part.
    """

    scores: dict[str, float]
    chance: float
    far_above_chance: tuple[str, ...]
    clips: int
    test_clips: int

    def verdict(self, fact: str) -> str:
        """What to print after a fact's score."""
        if fact in self.far_above_chance:
            return "  far above chance"
        return "  could be luck, with so little data" if _is_far_above(self.scores[fact], self.chance) else ""

    def describe(self) -> list[str]:
        """A warning, if one is due."""
        if not self.far_above_chance:
            return []
        alone = [fact for fact in self.far_above_chance if fact != TOGETHER]
        scored = [f"{TITLES[fact]} alone scores {self.scores[fact]:.0%}" for fact in alone]
        if not alone or self.scores[TOGETHER] > max(map(self.scores.__getitem__, alone)) + 0.05:
            scored.append(f"sample rate, length, level and channel count together score {self.scores[TOGETHER]:.0%}")
        return [
            f"The classes can be told apart without listening: {'; '.join(scored)} (balanced accuracy on the test "
            f"part; chance is {self.chance:.0%}). A model may learn how each class was recorded or cut. "
            "Judge its score against this one, or record every class in the same ways."
        ]


def find_shortcuts(facts: Sequence[Facts]) -> Shortcuts | None:
    """None unless two classes can be read both in the test part and outside it."""
    is_test = np.array([each.part == "test" for each in facts], bool)
    names, labels = np.unique([each.label for each in facts], return_inverse=True)
    if len(np.unique(labels[is_test])) < 2 or len(np.unique(labels[~is_test])) < 2:
        return None
    groups = np.unique([each.group for each in facts], return_inverse=True)[1]
    distances = {
        "sample_rate": _distances([each.sample_rate for each in facts]) > 0,
        "length": _distances(np.round(np.log([each.seconds for each in facts]) / _LENGTH_STEP)),
        "level": _distances(np.round([each.level_db for each in facts])),
        "channels": _distances([each.channels for each in facts]) > 0,
    }
    distances[TOGETHER] = np.sum(list(distances.values()), axis=0)
    chance = 1 / len(np.unique(labels[is_test]))
    scores, far_above = {}, []
    for fact, distance in distances.items():
        # Only classes that are tested may be guessed, or chance would be less than is stated.
        allowed = np.broadcast_to(~is_test & np.isin(labels, labels[is_test]), distance[is_test].shape)
        score = _score(_nearest(distance[is_test], allowed, len(names)), allowed, labels[is_test], labels)
        scores[fact] = round(score, 4)
        if _is_far_above(score, chance) and _is_sure(distance, labels, groups):
            far_above.append(fact)
    return Shortcuts(scores, round(chance, 4), tuple(far_above), len(facts), int(is_test.sum()))


def _distances(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Between ranks, from 0 to 1, of shape (clips, clips)."""
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")).astype(np.float32)
    return np.abs(ranks[:, None] - ranks) / (2 * len(ranks))


def _nearest(distances: np.ndarray, allowed: np.ndarray, classes: int) -> np.ndarray:
    """1 for each row's nearest allowed columns, with all that are equally near: (rows, clips)."""
    distances = np.where(allowed, distances, np.float32(np.inf))
    last = max(int(np.sqrt(allowed.sum(axis=1).min() / classes)) - 1, 0)
    return ((distances <= np.partition(distances, last, axis=1)[:, [last]]) & allowed).astype(np.float32)


def _score(nearest: np.ndarray, allowed: np.ndarray, of_rows: np.ndarray, labels: np.ndarray) -> float:
    """The balanced accuracy of guessing the class that is commonest, for its size, among each row's nearest.

    Equal votes share the credit, so that a fact that never varies scores exactly chance.
    """
    members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    sizes = allowed @ members
    votes = np.where(sizes > 0, nearest @ members / sizes.clip(min=1), -1)
    best = votes == votes.max(axis=1, keepdims=True)
    credit = best[np.arange(len(of_rows)), of_rows] / best.sum(axis=1)
    rows = np.bincount(of_rows)
    return float(np.sum(credit / rows[of_rows]) / np.count_nonzero(rows))


def _is_far_above(score: float, chance: float) -> bool:
    return score - chance >= _FAR_ABOVE * (1 - chance)


def _is_sure(distances: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> bool:
    """A small test part can be lucky, so each group is tested against all others, with true and shuffled labels."""
    classes = int(labels.max()) + 1
    in_other_group = groups[:, None] != groups
    nearest, allowed = _nearest(distances, in_other_group, classes), in_other_group.astype(np.float32)
    score = _score(nearest, allowed, labels, labels)
    if not _is_far_above(score, 1 / classes):
        return False
    # A group's clips of one class are near copies, so they change label together.
    cells, cell_of = np.unique(groups * classes + labels, return_inverse=True)
    random, lucky = np.random.default_rng(0), 0
    by_luck: list[float] = []
    while len(by_luck) < _SHUFFLES and lucky <= _LUCKY:
        shuffled = random.permutation(cells % classes)[cell_of]
        by_luck.append(_score(nearest, allowed, shuffled, shuffled))
        lucky += by_luck[-1] >= score - 1e-9
        if len(by_luck) == _FIRST_SHUFFLES and score > np.mean(by_luck) + _BEYOND_DOUBT * np.std(by_luck):
            return True
    return lucky <= _LUCKY
