"""A detector's thresholds, from how its scores fared on audio that it had not learnt from."""

import math
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from sonar_cls.models.decisions import ALARMS_KEPT, Decisions
from sonar_cls.models.peaks import LOWEST_SCORE
from sonar_cls.results.event_scores import ranked
from sonar_cls.results.matching import Match, Stretch, match, score_of
from sonar_cls.training.detection.takes import as_if_reviewed

FEWEST_EVENTS = 3
_MOST, _FEW_REJECTED = 0.75, 0.2
# Below this, the best F1 is a chance hit among many false alarms, and its threshold would flood a survey.
_LEAST_F1, _GUESS = 0.25, 0.5


def validated(decisions: Decisions, stretches: Sequence[Stretch], biases: Sequence[float]) -> Decisions:
    """`biases` has each class's logit at a height of 0."""
    timed = {id(stretch.entry) for stretch in stretches if stretch.entry.is_reviewed}
    judged = {id(each.event) for each in match(stretches, list(decisions.shapes)) if each.outcome != "ignored"}
    matches = match([replace(each, entry=as_if_reviewed(each.entry)) for each in stretches], list(decisions.shapes))
    thresholds, false_alarms, guessed = {}, {}, []
    for label, bias in zip(decisions.shapes, biases, strict=True):
        own = [each for each in matches if each.event.label == label]
        thresholds[label] = (
            _GUESS if (best := _best_threshold(own, judged)) is None else min(best, _ceiling(own, judged, bias))
        )
        outcomes = Counter(each.outcome for each in own)
        if best is None or outcomes["hit"] + outcomes["missed"] < FEWEST_EVENTS:
            guessed.append(label)
        alarms = (each for each in own if each.outcome == "false alarm" and id(each.stretch.entry) in timed)
        false_alarms[label] = sorted((each.event.score or 0.0 for each in alarms), reverse=True)[:ALARMS_KEPT]
    hours = sum(stretch.hours for stretch in stretches)
    return replace(decisions, thresholds=thresholds, false_alarms=false_alarms, hours=hours, guessed=guessed)


def _best_threshold(matches: Sequence[Match], judged: Set[int]) -> float | None:
    """Midway, in logits, between the last detection that the best F1 accepts and the next. None if that F1 is poor.

    `judged` has the ids of the detections whose outcome is known. The others count too, or the threshold would suit
    only the reviewed finds. Down to the score that finds most of the marks, they are taken to be right as often as the
    judged ones. That says how many unmarked events there are, and below it those are found as often as marked ones.
    """
    scores, hits, alarms, events = ranked(matches)
    if not len(hits) or not hits[-1]:
        return None
    known = np.sort([-score_of(e.event) for e in matches if e.outcome == "false alarm" and id(e.event) in judged])
    rejected = np.searchsorted(known, -scores, "right")
    unjudged, most = alarms - rejected, int(np.argmax(hits >= _MOST * hits[-1]))
    per_mark = unjudged[most] / (hits[most] + rejected[most])
    right = hits + np.minimum(unjudged, per_mark * hits)
    f1 = 2 * right / ((1 + per_mark) * events + hits + alarms)
    if f1[best := int(f1.argmax())] < _LEAST_F1:
        return None
    around = np.r_[scores, min(scores[-1], 1 - scores[-1])][best : best + 2].clip(LOWEST_SCORE, 1 - 1e-12)
    return min(float(scores[best]), float(1 / (1 + np.exp(np.log(1 / around - 1).mean()))))


def _ceiling(matches: Sequence[Match], judged: Set[int], bias: float) -> float:
    """A review of only the best finds never reaches the false ones, and would leave the threshold far too high.

    Where little was rejected above it, the threshold is no higher than half the height of the usual accepted find.
    """
    alarms = [each.event for each in matches if each.outcome == "false alarm"]
    hits = np.array([score_of(each.event) for each in matches if each.outcome == "hit"])
    usual = min(float(np.median(hits)), 1 - 1e-12)
    ceiling = 1 / (1 + math.exp(min(30, -(math.log(usual / (1 - usual)) + bias) / 2)))
    above = [id(event) in judged for event in alarms if score_of(event) >= ceiling]
    is_open = not all(above) and sum(above) <= _FEW_REJECTED * (hits >= ceiling).sum()
    return max(ceiling, LOWEST_SCORE) if is_open else 1.0
