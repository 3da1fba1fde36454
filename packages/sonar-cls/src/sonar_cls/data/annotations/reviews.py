"""Decisions on detections, as corrections to what was known of a recording."""

from collections.abc import Sequence

import numpy as np

from sonar_cls.data.corpora.event import Event


def corrected(annotated: Sequence[Event], reviews: Sequence[Sequence[Event]]) -> list[Event]:
    """The events once each review, oldest first, has had its say.

    A decision replaces earlier ones on the same sound. Against the annotations, a rejection removes the event and an
    acceptance settles an unknown one; an event that is accepted or doubted stays as it was drawn.
    """
    decisions: list[Event] = []
    for review in reviews:
        replaced = {i for each, same in _pairs(review, decisions) for i in same if decisions[i].label == each.label}
        decisions = [each for index, each in enumerate(decisions) if index not in replaced] + list(review)
    removed, added = set(), []
    for decision, same in _pairs(decisions, annotated):
        own = [index for index in same if annotated[index].label == decision.label]
        if decision.status == "absent":
            removed.update(own)
        elif any(annotated[index].status == "present" for index in own):
            continue
        elif decision.status == "present":
            removed.update(index for index in same if annotated[index].label in ("", decision.label))
        added.append(decision)
    return [each for index, each in enumerate(annotated) if index not in removed] + added


def _pairs(decisions: Sequence[Event], events: Sequence[Event]) -> list[tuple[Event, list[int]]]:
    """Each decision with the events that are the same sound: they share more than half of the shorter one."""
    starts, ends = np.array([each.start for each in events]), np.array([each.end for each in events])
    pairs = []
    for each in decisions:
        shared = np.minimum(ends, each.end) - np.maximum(starts, each.start)
        shorter = np.minimum(ends - starts, each.end - each.start)
        pairs.append((each, np.flatnonzero((shared > shorter / 2) | (shared == shorter)).tolist()))
    return pairs
