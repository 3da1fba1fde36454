"""A detector's thresholds, from how its scores fared on audio that it had not learnt from."""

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
# Unjudged peaks that score less are so many that their small chances would add up to calls that are not there.
_LEAST_CREDITED = 0.4
# Below this, the best F1 is a chance hit among many false alarms, and its threshold would flood a survey.
_LEAST_F1, _GUESS = 0.25, 0.5


def validated(decisions: Decisions, stretches: Sequence[Stretch]) -> Decisions:
    timed = {id(stretch.entry) for stretch in stretches if stretch.entry.is_reviewed}
    judged = {id(each.event) for each in match(stretches, list(decisions.shapes)) if each.outcome != "ignored"}
    matches = match([replace(each, entry=as_if_reviewed(each.entry)) for each in stretches], list(decisions.shapes))
    thresholds, false_alarms, guessed = {}, {}, []
    for label in decisions.shapes:
        own = [each for each in matches if each.event.label == label]
        thresholds[label] = _GUESS if (best := _best_threshold(own, judged)) is None else best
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
    only the reviewed finds. Each is taken to be as much of a hit as its score says.
    """
    scores, hits, alarms, events = ranked(matches)
    if not len(hits) or not hits[-1]:
        return None
    others = np.sort([-score_of(e.event) for e in matches if e.outcome == "false alarm" and id(e.event) not in judged])
    credits = np.r_[0, -others[others <= -_LEAST_CREDITED].cumsum()]
    unmarked = credits[np.searchsorted(others, -scores, "right").clip(max=len(credits) - 1)]
    f1 = 2 * (hits + unmarked) / (events + credits[-1] + hits + alarms)
    if f1[best := int(f1.argmax())] < _LEAST_F1:
        return None
    around = np.r_[scores, min(scores[-1], 1 - scores[-1])][best : best + 2].clip(LOWEST_SCORE, 1 - 1e-12)
    return min(float(scores[best]), float(1 / (1 + np.exp(np.log(1 / around - 1).mean()))))
